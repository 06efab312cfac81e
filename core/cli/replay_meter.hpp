// What a server's answers say, in the dialects of the servers that people run.
#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <optional>

#include "core/cli/replay_client.hpp"
#include "core/cli/replay_recording.hpp"
#include "core/lib/base/error.hpp"
#include "core/lib/base/strings.hpp"

namespace reprise::replaying {

/// The message in an error's JSON, or else its `raw` text.
inline std::string complaint(const Json& answer, std::string_view raw) {
  const Json& error = member(answer, "error");
  for (const Json* text : {&member(error, "message"), &error, &member(answer, "message")}) {
    if (text->is_string()) return quote(text->get<std::string>());
  }
  return quote(raw);
}

/// Null for a body that is not JSON, such as a proxy's page.
inline Json json_or_null(std::string_view body) {
  try {
    return parse_json(body, "the answer");
  } catch (const Error&) {
    return nullptr;
  }
}

/// Throws Error with the server's complaint. `if_missing` ends it if the route is not there.
inline void require_success(const Response& response, std::string_view path,
                            const char* if_missing) {
  if (response.status == 200) return;
  const char* advice = "";
  if (response.status == 401 || response.status == 403) advice = "; check --api-key";
  if (response.status == 404 || response.status / 100 == 3) advice = if_missing;
  throw Error(fmt::format("the server answered {} to {}: {}{}", response.status, path,
                          complaint(json_or_null(response.body), response.body), advice));
}

/// Empty unless it is a string.
inline std::string text_in(const Json& object, const char* key) {
  const Json& value = member(object, key);
  return value.is_string() ? value.get<std::string>() : "";
}

/// A count of tokens, or null.
inline Json count_in(const Json& object, const char* key) {
  const Json& value = member(object, key);
  return value.is_number_unsigned() && value <= UINT32_MAX ? value : Json();
}

/// The sum or the difference of two counts; null if either is.
inline Json combine(const Json& a, const Json& b, std::int64_t sign) {
  if (a.is_null() || b.is_null()) return nullptr;
  return a.get<std::int64_t>() + sign * b.get<std::int64_t>();
}

/// Gathers what one streamed reply says about its cost.
class Meter {
 public:
  void take(std::string_view data) {
    if (data == "[DONE]") return;
    const Json event = parse_json(data, "an event of the server's");
    if (!member(event, "error").is_null()) {
      throw Error("the server failed in mid-reply: " + complaint(event, data));
    }
    for (const char* key : {"usage", "timings", "reprise"}) {
      if (member(event, key).is_object()) facts_[key] = event[key];
    }
    for (const Json& choice : member(event, "choices")) {
      finished_ = finished_ || member(choice, "finish_reason").is_string();
      if (!first_token_ && (finished_ || has_output(member(choice, "delta")))) {
        first_token_ = seconds();
      }
    }
  }

  Json result() const {
    if (!finished_ || !first_token_) {
      throw Error("the server sent no whole streamed reply; see its log, and check --url");
    }
    const Json& usage = member(facts_, "usage");
    const Json& timings = member(facts_, "timings");
    const Json& report = member(facts_, "reprise");
    Json prompt = count_in(usage, "prompt_tokens");
    Json reused = count_in(report, "reused");
    Json read = count_in(report, "read");
    if (reused.is_null()) {
      reused = count_in(member(usage, "prompt_tokens_details"), "cached_tokens");
      read = combine(prompt, reused, -1);
    }
    if (read.is_null()) {
      read = count_in(timings, "prompt_n");
      reused = count_in(timings, "cache_n");
      if (reused.is_null()) reused = combine(prompt, read, -1);
    }
    if (prompt.is_null()) prompt = combine(reused, read, 1);
    Json wrote = count_in(usage, "completion_tokens");
    if (wrote.is_null()) wrote = count_in(timings, "predicted_n");
    return {{"prompt", prompt},
            {"reused", reused},
            {"read", read},
            {"wrote", wrote},
            {"first_token_seconds", *first_token_},
            {"seconds", seconds()},
            {"reprise", report}};
  }

 private:
  using Clock = std::chrono::steady_clock;

  static bool has_output(const Json& delta) {
    const auto keys = {"content", "reasoning_content", "reasoning", "tool_calls"};
    return std::ranges::any_of(keys, [&](const char* key) {
      const Json& value = member(delta, key);
      return !value.empty() && value != Json("");
    });
  }

  double seconds() const { return std::chrono::duration<double>(Clock::now() - start_).count(); }

  Clock::time_point start_ = Clock::now();
  std::optional<double> first_token_;
  bool finished_ = false;
  Json facts_ = Json::object();
};

}  // namespace reprise::replaying
