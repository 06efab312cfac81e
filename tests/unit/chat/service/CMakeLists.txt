# It needs generated models, so tests/e2e/operations/test_host_models.py runs it.
add_executable(host_models host_models.cpp)
target_link_libraries(host_models PRIVATE test_support reprise_service)
target_compile_options(host_models PRIVATE -O0)
add_dependencies(host_models plugins)
