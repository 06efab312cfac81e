foreach(program dump_logits dump_step)
  add_executable(${program} ${program}.cpp)
  target_link_libraries(${program} PRIVATE reprise_model)
  add_dependencies(${program} plugins)
endforeach()

reprise_add_test(service service_test.cpp USES reprise_model)
reprise_add_test(large_tensor large_tensor_test.cpp USES reprise_model cpu_common)
