reprise_add_library(cache difference.cpp history.cpp resident_cache.cpp USES reprise_base)
