reprise_add_library(base file.cpp json.cpp key.cpp log.cpp platform.cpp strings.cpp
  USES Reprise::sdk OpenSSL::Crypto fmt::fmt nlohmann_json::nlohmann_json spdlog::spdlog PkgConfig::UTF8PROC)
