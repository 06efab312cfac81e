reprise_add_library(simulate plot.cpp simulation.cpp trace.cpp USES reprise_store)
