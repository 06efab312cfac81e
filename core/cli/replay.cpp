#include "core/cli/replay.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstdio>

#include "core/cli/replay_client.hpp"
#include "core/cli/replay_meter.hpp"
#include "core/cli/replay_recording.hpp"
#include "core/cli/served_models.hpp"
#include "core/lib/base/error.hpp"
#include "core/lib/base/strings.hpp"

namespace reprise {
namespace replaying {
namespace {

constexpr std::size_t kBytesPerToken = 4;
constexpr const char* kRow = "{:>5} {:>9} {:>9} {:>9} {:>6} {:>12}";

class Player {
 public:
  explicit Player(const ReplayOptions& options)
      : client_(options.url, options.api_key), model_(options.model) {
    if (!model_.empty()) return;
    const Response response = client_.send("/v1/models", "");
    require_success(response, "/v1/models", "; check --url, or give --model");
    const std::vector<ServedModel> models = read_served_models(response.body);
    if (models.empty()) throw Error("the server lists no model; check --url, or give --model");
    model_ = choose_chat_model(models, "").id;
  }

  const std::string& model() const { return model_; }
  bool estimates() const { return estimates_; }

  Json play(const Recording& recording, const Recording::Reply& reply) {
    const std::size_t length = std::max<std::size_t>(length_of(reply.text), 1);
    const auto first = recording.messages.begin();
    Json request = {{"model", model_},
                    {"messages", Json::array_t(first, first + reply.index)},
                    {"max_tokens", length},
                    {"ignore_eos", true},
                    {"temperature", 0},
                    {"stream", true},
                    {"stream_options", {{"include_usage", true}}}};
    if (!recording.tools.empty()) request["tools"] = recording.tools;
    const std::string body = dump_json(request);
    Meter meter;
    const char* path = "/v1/chat/completions";
    require_success(client_.send(path, body, [&](std::string_view data) { meter.take(data); }),
                    path, "; check --url and --model");
    Json result = meter.result();
    result["asked"] = length;
    return result;
  }

 private:
  std::size_t length_of(const std::string& text) {
    if (!estimates_) {
      // Servers differ in the field that they read.
      const Json request = {{"model", model_}, {"content", text}, {"prompt", text}};
      const Json answer = json_or_null(client_.send("/tokenize", dump_json(request)).body);
      if (member(answer, "tokens").is_array()) return answer["tokens"].size();
      estimates_ = true;
    }
    return (text.size() + kBytesPerToken - 1) / kBytesPerToken;
  }

  Client client_;
  std::string model_;
  bool estimates_ = false;
};

/// A count that any turn lacks is unknown.
Json total_of(const Json& turns) {
  Json total = Json::object();
  for (const char* key : {"prompt", "reused", "read", "wrote"}) {
    total[key] = 0;
    for (const Json& turn : turns) total[key] = combine(total[key], turn[key], 1);
  }
  for (const char* key : {"first_token_seconds", "seconds"}) {
    total[key] = 0.0;
    for (const Json& turn : turns) total[key] = total[key].get<double>() + turn[key].get<double>();
  }
  return total;
}

void print_row(std::string_view label, const Json& row) {
  const auto cell = [&](const char* key) { return row[key].is_null() ? "?" : row[key].dump(); };
  fmt::print(kRow, label, cell("prompt"), cell("reused"), cell("read"), cell("wrote"),
             fmt::format("{:.3f} s", row["first_token_seconds"].get<double>()));
  const Json& reason = member(member(member(row, "reprise"), "miss"), "reason");
  fmt::print("{}\n", reason.is_string() ? "  " + printable(reason.get<std::string>()) : "");
  std::fflush(stdout);
}

void print_end(const Player& player, const Json& turns, bool json) {
  const Json total = total_of(turns);
  std::vector<std::string> notes;
  if (player.estimates()) {
    notes.push_back(fmt::format(
        "the server has no /tokenize, so replies' lengths are estimated at {} bytes a token",
        kBytesPerToken));
  }
  if (total["reused"].is_null() || total["read"].is_null()) {
    notes.emplace_back("the server does not always say what it reused, so that is unknown");
  }
  const auto is_short = [](const Json& turn) {
    return !turn["wrote"].is_null() && turn["wrote"] < turn["asked"];
  };
  if (const auto count = std::count_if(turns.begin(), turns.end(), is_short); count > 0) {
    notes.push_back(
        fmt::format("{} of {} replies are shorter than the recorded ones", count, turns.size()));
  }
  if (json) {
    const Json all = {
        {"model", player.model()}, {"turns", turns}, {"total", total}, {"notes", notes}};
    return fmt::print("{}\n", dump_json(all, 2));
  }
  print_row("total", total);
  for (const std::string& note : notes) fmt::print("note: {}\n", note);
}

}  // namespace
}  // namespace replaying

int replay(const ReplayOptions& options) {
  using namespace replaying;
  const Recording recording = read_recording(options.file);
  Player player(options);
  Json turns = Json::array();
  for (const Recording::Reply& reply : recording.replies) {
    if (turns.size() == options.turns) break;
    try {
      turns.push_back(player.play(recording, reply));
    } catch (const Error& error) {
      if (!turns.empty()) print_end(player, turns, options.json);
      std::fflush(stdout);
      throw Error(fmt::format("turn {}: {}", turns.size() + 1, error.what()));
    }
    if (options.json) continue;
    if (turns.size() == 1) {
      fmt::print(kRow, "turn", "prompt", "reused", "read", "wrote", "first token");
      fmt::print("\n");
    }
    print_row(std::to_string(turns.size()), turns.back());
  }
  print_end(player, turns, options.json);
  return 0;
}

}  // namespace reprise
