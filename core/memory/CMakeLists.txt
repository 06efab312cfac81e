reprise_add_library(memory account.cpp ledger.cpp plan.cpp terms.cpp USES reprise_base)
