reprise_add_test(turns turns_test.cpp USES reprise_roster)
