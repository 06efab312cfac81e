reprise_add_library(http http.cpp USES reprise_base PRIVATE Boost::headers Threads::Threads)

reprise_add_library(server
  chat_turn.cpp fields.cpp generation.cpp guards.cpp health.cpp prompt.cpp router.cpp
  openai/conversation.cpp openai/replies.cpp openai/requests.cpp openai/routes.cpp
  USES reprise_http reprise_service PRIVATE OpenSSL::Crypto)
