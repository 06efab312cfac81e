reprise_add_library(http http.cpp USES reprise_base PRIVATE Boost::headers Threads::Threads)

reprise_add_library(server
  chat_turn.cpp common_fields.cpp fields.cpp generation.cpp prompt.cpp routes.cpp wishes.cpp
  guards.cpp health.cpp router.cpp
  anthropic/conversation.cpp anthropic/replies.cpp anthropic/requests.cpp
  openai/conversation.cpp openai/replies.cpp openai/requests.cpp openai/routes.cpp
  openai/shared_fields.cpp
  responses/input.cpp responses/replies.cpp responses/requests.cpp responses/store.cpp
  responses/tools.cpp
  content.cpp metrics.cpp request_room.cpp
  USES reprise_http reprise_service PRIVATE OpenSSL::Crypto)
