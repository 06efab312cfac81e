#pragma once

#include <string>
#include <string_view>

namespace reprise::redis {

struct Address {
  std::string host;
  int port = 6379;
  std::string socket;  ///< A path, in place of those two.
  std::string user;
  std::string password;
  int database = 0;

  /// Without the password.
  std::string shown() const;
};

/// Takes redis://[[USER]:PASSWORD@]HOST[:PORT][/DATABASE], the same with valkey://, and
/// unix://PATH. What it throws never repeats the text, which may hold a password.
Address parse_url(std::string_view url);

}  // namespace reprise::redis
