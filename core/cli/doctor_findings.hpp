// What `reprise doctor` finds, and the two examinations that find it.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/engine/plugin/runtime.hpp"
#include "core/lib/base/json.hpp"

namespace reprise {

struct Finding {
  enum class Status : std::uint8_t { ok, warning, failure };

  Status status = Status::ok;
  std::string check;
  std::string message;
  std::string fix;  ///< Empty only if all is well.
};

class Findings {
 public:
  void ok(std::string check, std::string message) {
    all_.push_back({Finding::Status::ok, std::move(check), std::move(message)});
  }
  /// `text` is worded as an Error is: the cause, "; " and the way out.
  void warn(std::string check, const std::string& text) {
    add(Finding::Status::warning, std::move(check), text);
  }
  void fail(std::string check, const std::string& text) {
    add(Finding::Status::failure, std::move(check), text);
  }

  const std::vector<Finding>& all() const { return all_; }

 private:
  void add(Finding::Status status, std::string check, const std::string& text);

  std::vector<Finding> all_;
};

/// All that `serve` would do with these settings, short of reading the weights. Sets `memory` to
/// the plan, as /health gives it, if there is one.
void examine_machine(Runtime& runtime, Findings& findings, Json& memory);

/// Reads /health, and holds a conversation of two short turns. Throws Error if it cannot connect.
void examine_server(const std::string& url, const std::string& api_key, Findings& findings,
                    Json& memory);

}  // namespace reprise
