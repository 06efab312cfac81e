// The command line. Each command's work is in a file of its own.
#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <cmath>
#include <csignal>
#include <cstdio>
#include <memory>

#include "core/chat/service/load.hpp"
#include "core/cli/bench.hpp"
#include "core/cli/bench_kv.hpp"
#include "core/cli/bench_profiles.hpp"
#include "core/cli/cache_command.hpp"
#include "core/cli/chat.hpp"
#include "core/cli/check_command.hpp"
#include "core/cli/command_line.hpp"
#include "core/cli/compare_command.hpp"
#include "core/cli/doctor.hpp"
#include "core/cli/launch.hpp"
#include "core/cli/list.hpp"
#include "core/cli/replay.hpp"
#include "core/cli/report/command.hpp"
#include "core/cli/reports.hpp"
#include "core/cli/serve.hpp"
#include "core/cli/simulate_command.hpp"
#include "core/engine/plugin/runtime.hpp"
#include "core/lib/base/error.hpp"
#include "core/lib/base/platform.hpp"
#include "core/lib/base/strings.hpp"

namespace reprise {
namespace {

constexpr int kMostTokens = 1 << 24;

CLI::App& add_listing(CommandLine& line, const char* name, const char* help,
                      void (*report)(Runtime&, bool json)) {
  const auto json = std::make_shared<bool>(false);
  CLI::App& command = line.add(name, help, [=](Runtime& runtime) {
    report(runtime, *json);
    return 0;
  });
  command.add_flag("--json", *json, "Print JSON");
  return command;
}

void add_serve(CommandLine& line) {
  CLI::App& command = line.add("serve", "Serve one or several models over HTTP", serve);
  line.add_setting<std::string>(command, "--host", "server.host", "The address to listen on");
  line.add_setting<std::int64_t>(command, "--port", "server.port", "The port; 0 takes a free one");
  line.add_api_keys(command);
}

void add_chat(CommandLine& line) {
  const auto options = std::make_shared<ChatOptions>();
  CLI::App& command = line.add_examining(
      "chat", "Talk to a model in the terminal", [=](const Overrides& overrides) {
        // CLI::Range lets this one through.
        if (std::isnan(options->temperature.value_or(0)))
          throw Error("--temperature must be a number");
        if (options->url) return run_remote_chat(overrides.models, *options);
        return CommandLine::start(
            [&](Runtime& runtime) { return run_chat(*load_service(runtime), *options); },
            overrides);
      });
  command.add_option("--system", options->system, "The system prompt");
  command.add_option("--temperature", options->temperature, "0 always takes the likeliest token")
      ->check(CLI::Range(0.0, 2.0));
  command.add_option("--seed", options->seed, "Makes the replies repeatable");
  command.add_option("--max-tokens", options->max_tokens, "The most in one reply")
      ->check(CLI::Range(1, kMostTokens));
  command.add_flag("!--no-history", options->history, "Keep nothing that is typed for later chats");
  command.add_option("--url", options->url, "Load nothing, and ask this server's MODEL")
      ->excludes("--profile", "--set", "--ctx-size", "--threads");
  command.add_option("--api-key", options->api_key, "That server's key")->needs("--url");
}

void add_launch(CommandLine& line) {
  const auto options = std::make_shared<LaunchOptions>();
  CLI::App& command = line.add_plain("launch", "Start a coding agent against a running server",
                                     [=] { return launch(*options); });
  command.add_option("CLIENT", options->client, "claude, codex or opencode")->required();
  command.add_option("ARGUMENTS", options->arguments, "For the client, after --");
  command.add_option("--url", options->url, "The server")->capture_default_str();
  command.add_option("--api-key", options->api_key, "The server's key")
      ->envname("REPRISE_SERVER_API_KEY");
  command.add_option("-m,--model", options->model, "By default, the server's first chat model");
  command.add_option("--small-model", options->small_model, "Another one for background work");
  command.add_flag("--print", options->print, "Show the variables and the command; start nothing");
}

void add_list(CommandLine& line) {
  const auto options = std::make_shared<ListOptions>();
  CLI::App& command =
      line.add_without_model("list", "Show the models that are here, and which are loaded",
                             [=](Runtime& runtime) { return list_models(runtime, *options); });
  command.add_option("--url", options->url,
                     "The server to ask; by default server.host and server.port");
  command.add_option("--api-key", options->api_key, "The server's key; by default server.api_key");
  command.add_flag("--json", options->json, "Print JSON");
}

/// An empty name is most likely an unset variable, and must not pass for the built-in text.
void add_text(CLI::App& command, std::filesystem::path& file, const char* help) {
  command.add_option("--text", file, help)->type_name("FILE")->check([](const std::string& name) {
    return name.empty() ? "the name is empty; give a file, or leave it out" : "";
  });
}

void add_bench(CommandLine& line) {
  const auto options = std::make_shared<BenchOptions>();
  CLI::App& command = line.add_examining(
      "bench", "Measure speed and the time by op, a KV quantizer's loss, or two profiles",
      [=](const Overrides& overrides) {
        if (!options->against.empty()) return bench_profiles(overrides, *options);
        const auto measure = options->kv.empty() ? bench : bench_kv;
        return CommandLine::start([&](Runtime& runtime) { return measure(runtime, *options); },
                                  overrides);
      });
  const CLI::Range tokens(0, kMostTokens);
  command.option_defaults()->always_capture_default();
  command.add_option("--depth", options->depths, "Tokens already in the context, such as 0,4096")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->check(tokens);
  command.add_option("--prefill", options->prefill, "Tokens to read")->check(tokens);
  command.add_option("--decode", options->decode, "Tokens to generate")->check(tokens);
  command.add_option("--streams", options->streams, "Also decode this many sequences at once")
      ->check(CLI::Range(1, 256));
  command.add_option("--repeats", options->repeats, "Runs of each measurement")
      ->check(CLI::Range(1, 1000));
  command.option_defaults()->always_capture_default(false);
  command.add_flag("!--no-ceilings", options->ceilings, "Do not measure what the machine allows");
  command.add_flag("!--no-ops", options->ops, "Do not measure the time by op");
  command
      .add_option("--kv", options->kv, "Instead, these KV quantizers' loss over --prefill tokens")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->excludes("--depth", "--decode", "--streams", "--repeats");
  command
      .add_option("--against", options->against,
                  "Instead, --profile (A) and this one (B), as A B B A")
      ->type_name("NAME|FILE")
      ->excludes("--kv", "--depth", "--streams", "--repeats");
  add_text(command, options->text, "What --kv or --against reads");
  command.add_flag("--json", options->json, "Print JSON");
}

void add_compare(CommandLine& line) {
  const auto options = std::make_shared<compare::Options>();
  CLI::App& command = line.add_examining(
      "compare", "Show how far two set-ups differ, and at which node; exits with 1 on a fault",
      [=](const Overrides& overrides) { return compare::run(overrides, *options); });
  command
      .add_option("--against", options->against,
                  "B: a profile in place of A's, or a setting that differs; may be repeated")
      ->type_name("NAME|FILE|KEY=VALUE")
      ->allow_extra_args(false)
      ->required();
  add_text(command, options->text, "What both read; by default a built-in one");
  command.add_option("--tokens", options->tokens, "The most to read")
      ->capture_default_str()
      ->check(CLI::Range(2, 1 << 16));
  command.add_flag("--json", options->json, "Print JSON");
}

void add_check(CommandLine& line) {
  const auto options = std::make_shared<CheckOptions>();
  CLI::App& command = line.add_unstarted(
      "check", "Try a plugin against its interface's rules; exits with 1 if it breaks one",
      [=](const Overrides& overrides) { return check_command(overrides, *options); });
  command.add_option("PLUGIN", options->plugin, "Its .so file")->required();
  line.add_setting<std::string>(command, "--model", "model.source", "For the rules that take one");
  command.add_option("--only", options->only, "Only the rules whose names have this text");
  command.add_option("--child", options->child)->group("");
  command.add_option("--timeout", options->timeout, "Seconds for each rule")
      ->capture_default_str()
      ->check(CLI::Range(1, 86400));
  command.add_flag("--json", options->json, "Print JSON");
}

void add_report(CommandLine& line) {
  const auto options = std::make_shared<report::Options>();
  options->version = REPRISE_VERSION;
  CLI::App& command = line.add_unstarted(
      "report", "Check and time a backend on generated models, and write a file for an issue",
      [=](const Overrides& overrides) { return report::run(overrides, *options); });
  command.add_option("BACKEND", options->backend, "By default, that of use.backend");
  command.add_option("--only", options->only, "These models alone, as the report names them")
      ->delimiter(',')
      ->allow_extra_args(false);
  command.add_option("--child", options->child)->group("");
  command.option_defaults()->always_capture_default();
  command.add_option("-o,--output", options->output, "The Markdown file")->type_name("FILE");
  command.add_option("--seconds", options->seconds, "The time for all of it")
      ->check(CLI::Range(1, 86400));
  command.add_option("--timeout", options->timeout, "Seconds of silence that count as a hang")
      ->check(CLI::Range(1, 86400));
}

void add_simulate(CommandLine& line) {
  const auto options = std::make_shared<SimulateOptions>();
  CLI::App& command = line.add_without_model(
      "simulate", "Run block traces through a cache policy and the tiers, with no model",
      [=](Runtime& runtime) { return simulate_command(runtime, *options); });
  command.add_option("TRACES", options->traces, "JSON files, or folders of them")->required();
  command.add_option("--policy", options->policies, "Such as a,b; by default use.policy")
      ->delimiter(',')
      ->allow_extra_args(false);
  command.add_option("--capacity", options->capacities, "Of the last tier, such as 8G,16G")
      ->delimiter(',')
      ->allow_extra_args(false);
  command.add_option("--token-bytes", options->token_bytes, "One token's keys and values")
      ->capture_default_str();
  command.add_option("--state-bytes", options->state_bytes, "A hybrid model's recurrent state");
  command.add_option("--window", options->window, "The tokens that some layers see")
      ->check(CLI::Range(1, 1 << 24));
  command.add_option("--window-bytes", options->window_bytes, "One token in those layers");
  command.add_option("--stagger", options->stagger, "Seconds between the starts of two files")
      ->capture_default_str();
  command.add_option("--plot", options->plot, "Also write an SVG plot")->type_name("FILE");
  command.add_flag("--json", options->json, "Print JSON");
}

void add_doctor(CommandLine& line) {
  const auto options = std::make_shared<DoctorOptions>();
  CLI::App& command = line.add_examining(
      "doctor", "Check this machine, or a running server; exits with 1 on a failure",
      [=](const Overrides& overrides) { return doctor(overrides, *options); });
  command.add_option("--url", options->url, "A running server, such as http://127.0.0.1:8080");
  command.add_option("--api-key", options->api_key, "The server's key; by default server.api_key")
      ->needs("--url");
  command.add_flag("--json", options->json, "Print JSON");
}

void add_cache(CommandLine& line) {
  using Action = CacheCommand::Action;
  const auto options = std::make_shared<CacheCommand>();
  CLI::App& group = line.add_group("cache", "List, verify or prune what the cache tiers hold");
  const auto add = [&](const char* name, const char* help, Action action) -> CLI::App& {
    CLI::App& command = line.add_within(group, name, help, [=](Runtime& runtime) {
      options->action = action;
      return run_cache_command(runtime.plugins, runtime.settings.tiers, runtime.settings.policy,
                               *options);
    });
    command.add_flag("--json", options->json, "Print JSON");
    return command;
  };
  add("ls", "Show what each tier holds, by model", Action::ls);
  add("verify", "Check every blob; exits with 1 if any is damaged", Action::verify);
  CLI::App& prune = add("prune", "Remove blobs", Action::prune);
  prune.add_flag("--all", options->all, "Every blob");
  prune
      .add_option("--older-than", options->older_than, "Those unused for a time such as 12h or 7d")
      ->type_name("AGE");
  prune.add_option("--model", options->model, "Only this model's, as `ls` names it")
      ->type_name("NAME");
  prune.add_option("--owner", options->owner, "Only this owner's, as [server.keys] names it")
      ->type_name("NAME");
  prune.add_option("--max-size", options->max_size, "Evict until each tier is within this")
      ->type_name("SIZE");
}

void add_replay(CommandLine& line) {
  const auto options = std::make_shared<ReplayOptions>();
  CLI::App& command =
      line.add_plain("replay", "Play a recorded conversation against any OpenAI-compatible server",
                     [=] { return replay(*options); });
  command.add_option("FILE", options->file, "JSON with `messages`, and perhaps `tools`")
      ->required();
  command.add_option("--url", options->url, "The server, such as http://127.0.0.1:8080")
      ->required();
  command.add_option("--turns", options->turns, "The most turns to play")
      ->check(CLI::Range(1, kMostTokens));
  command.add_option("-m,--model", options->model, "By default, the server's first chat model");
  command.add_option("--api-key", options->api_key, "The server's key")
      ->envname("REPRISE_SERVER_API_KEY");
  command.add_flag("--json", options->json, "Print JSON");
}

}  // namespace
}  // namespace reprise

int main(int argc, char** argv) {
  using namespace reprise;
  // A write past `ulimit -f` should fail, as on a full disk, and not end the program.
  std::signal(SIGXFSZ, SIG_IGN);
  return_freed_memory();
  try {
    CommandLine line("reprise " REPRISE_VERSION);
    add_serve(line);
    add_chat(line);
    add_launch(line);
    add_list(line);
    add_bench(line);
    add_compare(line);
    add_simulate(line);
    add_check(line);
    add_report(line);
    add_doctor(line);
    add_cache(line);
    add_replay(line);
    add_listing(line, "pull", "Download a model, or check and update it", report_pull);
    line.add_api_keys(
        add_listing(line, "config", "Show each setting and where it came from", report_config));
    add_listing(line, "plugins", "List the plugins, and whether they can run here", report_plugins);
    const int status = line.run(argc, argv);
    if (std::fflush(stdout) != 0)
      throw Error("cannot write to standard output; check where it leads");
    return status;
  } catch (const std::bad_alloc&) {
    std::fputs("reprise: out of memory; use a smaller model, or lower memory.limit\n", stderr);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "reprise: %s\n", printable(error.what()).c_str());
  }
  return 1;
}
