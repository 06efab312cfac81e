reprise_add_library(hub cache.cpp download.cpp http.cpp listing.cpp locate.cpp selection.cpp
  USES reprise_base PRIVATE reprise_model CURL::libcurl OpenSSL::Crypto)
