reprise_add_library(base
  USES Reprise::sdk OpenSSL::Crypto fmt::fmt nlohmann_json::nlohmann_json spdlog::spdlog
       PkgConfig::UTF8PROC)
reprise_add_library(threads USES Threads::Threads PRIVATE Boost::headers)
reprise_add_library(checkpoint USES reprise_base)
reprise_add_library(hub USES reprise_base PRIVATE reprise_checkpoint CURL::libcurl)
reprise_add_library(image
  USES reprise_base PRIVATE PkgConfig::SPNG PkgConfig::TURBOJPEG PkgConfig::WEBP)
reprise_add_library(jinja USES reprise_base)
reprise_add_library(schema USES reprise_base PRIVATE PkgConfig::PCRE2)
reprise_add_library(grammar USES reprise_schema)
