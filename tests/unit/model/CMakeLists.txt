reprise_add_test(checkpoint checkpoint_test.cpp USES reprise_model)
