reprise_add_library(http USES reprise_base PRIVATE Boost::headers Threads::Threads)
reprise_add_library(server FROM . anthropic openai responses USES reprise_http reprise_roster)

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
