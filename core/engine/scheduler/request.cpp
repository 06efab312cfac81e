#include "core/engine/scheduler/request.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <string_view>

#include "core/engine/scheduler/engine.hpp"
#include "core/lib/base/strings.hpp"
#include "core/lib/base/unicode.hpp"

namespace reprise {
namespace {

void check_token(Token token, std::string_view where, const Capacity& capacity) {
  if (token >= 0 && static_cast<std::uint32_t>(token) < capacity.vocabulary) return;
  throw Error(fmt::format("{} has the token id {}, which this model lacks; use ids from 0 to {}",
                          where, token, capacity.vocabulary - 1));
}

void check_prompt(const Request& request, const Capacity& capacity) {
  std::size_t index = 0;
  const auto check_up_to = [&](std::size_t end) {
    for (; index < end; ++index) check_token(request.prompt.at(index), "the prompt", capacity);
  };
  for (const PlacedPicture& placed : request.pictures) {
    check_up_to(placed.start);
    index = placed.end();
  }
  check_up_to(request.prompt.size());
}

void check_setting(std::string_view name, double value, bool in_range, std::string_view range) {
  if (in_range && std::isfinite(value)) return;
  throw Error(fmt::format("{} is {}; it must be {}", name, value, range));
}

void check_sampling(const Sampling& s, const Capacity& capacity) {
  check_setting("temperature", s.temperature, s.temperature >= 0, "0 or more");
  check_setting("top_p", s.top_p, s.top_p >= 0 && s.top_p <= 1, "from 0 to 1");
  check_setting("min_p", s.min_p, s.min_p >= 0 && s.min_p <= 1, "from 0 to 1");
  check_setting("presence_penalty", s.presence_penalty, true, "finite");
  check_setting("frequency_penalty", s.frequency_penalty, true, "finite");
  check_setting("repetition_penalty", s.repetition_penalty, s.repetition_penalty > 0, "above 0");
  for (const auto& [token, bias] : s.logit_bias) {
    check_token(token, "logit_bias", capacity);
    if (std::isnan(bias)) throw Error(fmt::format("logit_bias for {} must be a number", token));
  }
}

}  // namespace

void check_request(const Request& request, const Capacity& capacity) {
  if (request.prompt.empty()) throw Error("the prompt is empty; give at least one token");
  if (request.prompt.size() > capacity.context) {
    throw PromptTooLong(fmt::format(
        "prompt is too long: {} tokens > {} maximum; shorten it, or raise model.context",
        request.prompt.size(), capacity.context));
  }
  check_prompt(request, capacity);
  if (!std::ranges::is_sorted(request.boundaries)) throw Error("the message boundaries fall");
  check_sampling(request.sampling, capacity);
  for (const std::string& stop : request.stop) {
    if (valid_utf8_length(stop) == stop.size()) continue;
    throw Error(fmt::format("the stop string {} is not UTF-8; use whole characters", quote(stop)));
  }
}

}  // namespace reprise
