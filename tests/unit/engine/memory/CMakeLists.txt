reprise_add_test(memory ledger_test.cpp loans_test.cpp plan_test.cpp USES reprise_memory)
