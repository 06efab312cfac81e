reprise_add_library(store
  blob.cpp index.cpp maintenance.cpp open.cpp shelf.cpp shelf_writes.cpp tiered_store.cpp
  write_queue.cpp
  USES reprise_plugin Threads::Threads PRIVATE PkgConfig::XXHASH)
