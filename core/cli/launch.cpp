#include "core/cli/launch.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <map>
#include <nlohmann/json.hpp>

#include "core/cli/served_models.hpp"
#include "core/lib/base/error.hpp"
#include "core/lib/base/json.hpp"
#include "core/lib/base/log.hpp"
#include "core/lib/base/strings.hpp"

namespace reprise::launching {
namespace {

/// A cold read of a long prompt on a processor can take most of an hour.
constexpr std::int64_t kTimeoutMilliseconds = std::int64_t{6} * 60 * 60 * 1000;
/// The clients' own opening prompts have 35,000 to 50,000 characters.
constexpr std::uint32_t kLeastUsefulContext = 32768;

struct Served {
  std::string url;
  std::string key;  ///< Never empty, since the clients insist on one.
  ServedModel model;
  ServedModel small;  ///< For background work; it may be the same.
};

/// The clients set this much of the context aside, so their usual 32,000 can leave none.
std::uint32_t reply_tokens(const ServedModel& model) {
  return std::min<std::uint32_t>(model.context / 8, 32000);
}

struct Command {
  std::map<std::string, std::string> variables;
  std::vector<std::string> words;
};

Command claude(const Served& served) {
  Command command{{{"ANTHROPIC_BASE_URL", served.url},
                   {"ANTHROPIC_API_KEY", ""},
                   {"CLAUDE_CODE_MAX_CONTEXT_TOKENS", std::to_string(served.model.context)},
                   {"CLAUDE_CODE_MAX_OUTPUT_TOKENS", std::to_string(reply_tokens(served.model))},
                   {"API_TIMEOUT_MS", std::to_string(kTimeoutMilliseconds)},
                   {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"}}};
  for (const char* cloud : {"BEDROCK", "FOUNDRY", "VERTEX"}) {
    command.variables[fmt::format("CLAUDE_CODE_USE_{}", cloud)] = "";
  }
  for (const char* alias : {"ANTHROPIC", "ANTHROPIC_DEFAULT_SONNET", "ANTHROPIC_DEFAULT_OPUS",
                            "CLAUDE_CODE_SUBAGENT"}) {
    command.variables[fmt::format("{}_MODEL", alias)] = served.model.id;
  }
  // The second is the older name, which the user's settings may still have.
  command.variables["ANTHROPIC_DEFAULT_HAIKU_MODEL"] = served.small.id;
  command.variables["ANTHROPIC_SMALL_FAST_MODEL"] = served.small.id;
  // The user's settings.json beats the environment, and --settings beats both. Auto mode would ask
  // the model about each action, with a prompt of 143,000 characters.
  const Json settings = {{"env", command.variables}, {"disableAutoMode", "disable"}};
  command.words = {"claude", "--settings", dump_json(settings)};
  // Other users can read a command line.
  command.variables["ANTHROPIC_AUTH_TOKEN"] = served.key;
  return command;
}

Command codex(const Served& served) {
  // A name that starts with REPRISE_ would be a setting to any reprise that the agent runs.
  constexpr const char* kKeyVariable = "KEY_FOR_REPRISE";
  Command command{{{kKeyVariable, served.key}}, {"codex"}};
  // JSON's strings and numbers are TOML too.
  const auto set = [&](const char* key, const Json& value) {
    command.words.insert(command.words.end(), {"-c", fmt::format("{}={}", key, dump_json(value))});
  };
  set("model", served.model.id);
  // Its background work is on memories. Unless told, it asks for OpenAI's models by name.
  set("memories.extract_model", served.small.id);
  set("memories.consolidation_model", served.small.id);
  set("model_provider", "reprise");
  set("model_providers.reprise.name", "Reprise");
  set("model_providers.reprise.base_url", served.url + "/v1");
  set("model_providers.reprise.env_key", kKeyVariable);
  set("model_providers.reprise.stream_idle_timeout_ms", kTimeoutMilliseconds);
  set("model_context_window", served.model.context);
  // It cannot recover from an overflow, so a tool's output and the summary must still fit.
  set("model_auto_compact_token_limit", served.model.context / 4 * 3);
  set("web_search", "disabled");
  // A picture would be refused in this request, and then in every later one.
  if (!served.model.pictures) set("features.view_image", false);
  return command;
}

Json opencode_model(const ServedModel& model) {
  Json entry = {{"name", model.id},
                {"tool_call", true},
                {"limit", {{"context", model.context}, {"output", reply_tokens(model)}}}};
  if (model.pictures) {
    entry["attachment"] = true;
    entry["modalities"] = {{"input", Json::array({"text", "image"})},
                           {"output", Json::array({"text"})}};
  }
  return entry;
}

Command opencode(const Served& served) {
  Json provider = {{"npm", "@ai-sdk/openai-compatible"},
                   {"name", "Reprise"},
                   {"options",
                    {{"baseURL", served.url + "/v1"},
                     {"apiKey", served.key},
                     {"timeout", kTimeoutMilliseconds}}}};
  provider["models"][served.model.id] = opencode_model(served.model);
  provider["models"][served.small.id] = opencode_model(served.small);
  const Json config = {{"provider", {{"reprise", std::move(provider)}}},
                       {"model", "reprise/" + served.model.id},
                       {"small_model", "reprise/" + served.small.id}};
  return {{{"OPENCODE_CONFIG_CONTENT", dump_json(config)}}, {"opencode"}};
}

Served ask_server(const LaunchOptions& options) {
  Served served{options.url, options.api_key.empty() ? "none" : options.api_key};
  while (served.url.ends_with('/')) served.url.pop_back();
  if (served.url.ends_with("/v1")) served.url.resize(served.url.size() - 3);
  if (served.url.find("://") == std::string::npos) served.url.insert(0, "http://");
  replaying::Client client(options.url, options.api_key);
  const std::vector<ServedModel> models = fetch_served_models(client, true);
  const auto choose = [&models](const std::string& name) {
    const ServedModel& model = choose_chat_model(models, name);
    if (model.context > 0) return model;
    throw Error(fmt::format("the server gives no context_length for {}; {}", quote(model.id),
                            model.state == "failed" ? "its log says why that failed to load"
                                                    : "give --url a Reprise server"));
  };
  served.model = choose(options.model);
  served.small = options.small_model.empty() ? served.model : choose(options.small_model);
  return served;
}

std::string shell_word(std::string_view word) {
  std::string quoted = "'";
  for (const char letter : word) quoted += letter == '\'' ? "'\\''" : std::string(1, letter);
  return quoted + "'";
}

void print(const Command& command) {
  for (const auto& [name, value] : command.variables) {
    fmt::print("{}={} \\\n", name, shell_word(value));
  }
  std::vector<std::string> words(command.words.size());
  std::ranges::transform(command.words, words.begin(), shell_word);
  fmt::print("{}\n", join(words, " "));
}

[[noreturn]] void become(Command command) {
  for (const auto& [name, value] : command.variables) setenv(name.c_str(), value.c_str(), 1);
  std::vector<char*> words(command.words.size() + 1);
  std::ranges::transform(command.words, words.begin(),
                         [](std::string& word) { return word.data(); });
  std::signal(SIGXFSZ, SIG_DFL);
  execvp(words[0], words.data());
  throw Error(fmt::format("cannot start {} ({}); install it, or add its folder to PATH", words[0],
                          std::strerror(errno)));
}

}  // namespace
}  // namespace reprise::launching

namespace reprise {

int launch(const LaunchOptions& options) {
  const std::map<std::string, launching::Command (*)(const launching::Served&)> clients = {
      {"claude", launching::claude},
      {"codex", launching::codex},
      {"opencode", launching::opencode}};
  const auto client = clients.find(options.client);
  if (client == clients.end()) {
    throw Error(
        fmt::format("there is no client {}; use claude, codex or opencode", quote(options.client)));
  }
  const launching::Served served = launching::ask_server(options);
  if (served.model.context < launching::kLeastUsefulContext) {
    log::warning(fmt::format(
        "the server's context of {} tokens leaves {} little room; serve with model.context = {} or "
        "more",
        served.model.context, options.client, launching::kLeastUsefulContext));
  }
  launching::Command command = client->second(served);
  command.words.insert(command.words.end(), options.arguments.begin(), options.arguments.end());
  if (!options.print) launching::become(std::move(command));
  launching::print(command);
  return 0;
}

}  // namespace reprise
