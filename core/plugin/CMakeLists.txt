reprise_add_library(plugin descriptor.cpp library.cpp pairing.cpp plugin.cpp registry.cpp
  runtime.cpp
  USES reprise_config PRIVATE Boost::filesystem ${CMAKE_DL_LIBS})
