reprise_add_test(base progress_test.cpp USES reprise_base)
