reprise_add_test(config config_test.cpp USES reprise_config)
