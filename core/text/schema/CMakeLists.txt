reprise_add_library(schema formats.cpp references.cpp validator.cpp
  USES reprise_base PRIVATE PkgConfig::PCRE2)
