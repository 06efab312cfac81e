add_executable(dump_logits dump_logits.cpp)
target_link_libraries(dump_logits PRIVATE reprise_loader)
add_dependencies(dump_logits plugins)

reprise_add_test(service service_test.cpp USES reprise_loader)
