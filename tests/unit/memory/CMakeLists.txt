reprise_add_test(memory plan_test.cpp USES reprise_memory)
