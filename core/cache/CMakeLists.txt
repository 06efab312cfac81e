reprise_add_library(cache
  cache.cpp difference.cpp history.cpp lease.cpp places.cpp reasons.cpp record.cpp
  record_format.cpp restore.cpp saver.cpp search.cpp shelf.cpp states.cpp turn_points.cpp
  USES reprise_base Threads::Threads)
