reprise_add_library(vision decode.cpp gallery.cpp orientation.cpp patches.cpp resize.cpp tower.cpp
  USES reprise_base reprise_memory Threads::Threads PRIVATE PkgConfig::SPNG PkgConfig::TURBOJPEG
  PkgConfig::WEBP)
