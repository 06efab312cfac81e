add_library(reprise_reference STATIC reference.cpp)
target_include_directories(reprise_reference PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(reprise_reference PUBLIC Reprise::sdk)
