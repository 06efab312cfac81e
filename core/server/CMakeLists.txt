reprise_add_library(http http.cpp slow_work.cpp
  USES reprise_base PRIVATE Boost::headers Threads::Threads)

reprise_add_library(server
  chat_turn.cpp common_fields.cpp fields.cpp generation.cpp peer_fields.cpp prompt.cpp routes.cpp
  prelude.cpp wishes.cpp
  dashboard.cpp guards.cpp health.cpp router.cpp
  anthropic/builtin_tools.cpp anthropic/conversation.cpp anthropic/replies.cpp anthropic/requests.cpp
  openai/conversation.cpp openai/custom_tools.cpp openai/replies.cpp openai/requests.cpp
  openai/routes.cpp openai/shared_fields.cpp
  responses/builtin_tools.cpp responses/input.cpp responses/replies.cpp responses/requests.cpp
  responses/store.cpp responses/tools.cpp
  content.cpp metrics.cpp request_cost.cpp request_room.cpp
  USES reprise_http reprise_service PRIVATE OpenSSL::Crypto)

# The dashboard is built into the program.
file(GLOB pages CONFIGURE_DEPENDS dashboard/*)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${pages})
foreach(page ${pages})
  get_filename_component(name ${page} NAME)
  file(READ ${page} text)
  string(APPEND entries "{\"/${name}\", R\"page(${text})page\"},\n")
endforeach()
file(CONFIGURE OUTPUT dashboard_files.inc CONTENT "@entries@" @ONLY)
target_include_directories(reprise_server PRIVATE ${CMAKE_CURRENT_BINARY_DIR})

# TSan does not know fences. Asio's locks order its handlers as well, and those it does know.
if(REPRISE_SANITIZE MATCHES "thread")
  target_compile_definitions(reprise_http PRIVATE BOOST_ASIO_DISABLE_FENCED_BLOCK)
endif()
