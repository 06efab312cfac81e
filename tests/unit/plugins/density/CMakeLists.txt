reprise_add_test(density density_test.cpp USES reprise_store)
add_dependencies(density_test density_plugin)
