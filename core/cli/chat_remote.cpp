// The chat with a model of a running server, through Chat Completions.
#include <fmt/format.h>

#include "core/cli/chat_session.hpp"
#include "core/cli/replay_meter.hpp"
#include "core/cli/served_models.hpp"
#include "core/lib/base/platform.hpp"

namespace reprise::chatting {
namespace {

using replaying::member;
using replaying::text_in;

std::string request_body(const std::string& model, const ChatOptions& options,
                         const std::vector<Exchange>& exchanges) {
  Json messages = Json::array();
  const auto add = [&messages](const char* role, const std::string& content) {
    messages.push_back({{"role", role}, {"content", content}});
  };
  if (!options.system.empty()) add("system", options.system);
  for (const Exchange& exchange : exchanges) {
    add("user", exchange.message);
    if (&exchange == &exchanges.back()) break;
    add("assistant", exchange.reply);
    if (!exchange.reasoning.empty()) messages.back()["reasoning_content"] = exchange.reasoning;
  }
  Json request = {{"model", model},
                  {"messages", std::move(messages)},
                  {"stream", true},
                  {"stream_options", {{"include_usage", true}}}};
  if (options.temperature) request["temperature"] = *options.temperature;
  if (options.seed) request["seed"] = *options.seed;
  if (options.max_tokens) request["max_tokens"] = *options.max_tokens;
  return dump_json(request);
}

/// Shows a streamed reply, with its reasoning marked as models do, and gathers it.
class StreamedReply {
 public:
  explicit StreamedReply(Exchange& exchange) : exchange_(exchange) {}

  void take(std::string_view data) {
    meter_.take(data);
    const Json event = replaying::json_or_null(data);
    for (const Json& choice : member(event, "choices")) {
      const Json& delta = member(choice, "delta");
      const std::string reasoning = text_in(delta, "reasoning_content");
      add(reasoning.empty() ? text_in(delta, "reasoning") : reasoning, true);
      add(text_in(delta, "content"), false);
      cut_off_ = cut_off_ || text_in(choice, "finish_reason") == "length";
    }
  }

  /// Throws Error unless the reply is whole.
  Summary summary() const {
    const Json facts = meter_.result();
    Summary summary{.cut_off = cut_off_};
    std::vector<std::string> counts;
    for (const char* key : {"reused", "read", "wrote"}) {
      if (!facts[key].is_null()) counts.push_back(fmt::format("{} {}", key, facts[key].dump()));
    }
    summary.counts = join(counts);
    for (const Json& warning : member(facts["reprise"], "warnings")) {
      if (warning.is_string()) summary.warnings.push_back(warning.get<std::string>());
    }
    return summary;
  }

 private:
  void add(const std::string& text, bool is_reasoning) {
    if (text.empty()) return;
    if (is_reasoning != reasons_) show(is_reasoning ? "<think>\n" : "\n</think>\n\n");
    reasons_ = is_reasoning;
    show(text);
    (is_reasoning ? exchange_.reasoning : exchange_.reply) += text;
  }

  Exchange& exchange_;
  replaying::Meter meter_;
  bool reasons_ = false;
  bool cut_off_ = false;
};

void reply_there(replaying::Client& client, const std::string& body, Exchange& exchange) {
  constexpr const char* kRoute = "/v1/chat/completions";
  StreamedReply reply(exchange);
  replaying::Response response;
  try {
    response = client.send(kRoute, body, [&reply](std::string_view data) { reply.take(data); });
  } catch (const Error&) {
    if (!exchange.reply.empty() || !exchange.reasoning.empty()) show("\n");
    throw;
  }
  if (!response.stopped) replaying::require_success(response, kRoute, "; check --url and MODEL");
  show("\n");
  summarize(response.stopped ? Summary{.stopped = true} : reply.summary());
}

}  // namespace
}  // namespace reprise::chatting

namespace reprise {

int run_remote_chat(const std::vector<std::string>& names, const ChatOptions& options) {
  if (names.size() > 1) throw Error("a chat is with one model; name only that");
  const std::string key = options.api_key.value_or(environment_variable("REPRISE_SERVER_API_KEY"));
  replaying::Client client(*options.url, key);
  const std::vector<ServedModel> models = fetch_served_models(client, true);
  const std::string model = choose_chat_model(models, names.empty() ? "" : names[0]).id;
  client.stop_when(chatting::should_stop);
  chatting::run_session(model, options, [&](auto& exchanges) {
    chatting::reply_there(client, chatting::request_body(model, options, exchanges),
                          exchanges.back());
  });
  return 0;
}

}  // namespace reprise
