reprise_add_test(vision base64_test.cpp USES reprise_base)

add_executable(dump_patches dump_patches.cpp)
target_link_libraries(dump_patches PRIVATE reprise_vision)
add_dependencies(dump_patches plugins)
