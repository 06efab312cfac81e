reprise_add_library(memory plan.cpp USES reprise_base)
