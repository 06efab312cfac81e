// The command line. Each command's work is in a file of its own.
#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <cmath>
#include <cstdio>
#include <functional>
#include <memory>

#include "core/base/error.hpp"
#include "core/base/strings.hpp"
#include "core/cli/bench.hpp"
#include "core/cli/chat.hpp"
#include "core/cli/reports.hpp"
#include "core/cli/serve.hpp"
#include "core/plugin/runtime.hpp"
#include "core/service/load.hpp"

namespace reprise {
namespace {

constexpr int kMostTokens = 1 << 24;

class CommandLine {
 public:
  using Action = std::function<int(Runtime&)>;

  CommandLine() {
    app_.set_version_flag("--version", "reprise " REPRISE_VERSION);
    app_.require_subcommand(0, 1);
  }

  /// A command with the arguments that all of them take.
  CLI::App& add(const char* name, const char* help, const Action& action) {
    CLI::App& command = *app_.add_subcommand(name, help);
    command.parse_complete_callback([this, action] { action_ = action; });
    add_setting<std::string>(command, "MODEL", "model.source",
                             "A GGUF file, a Hugging Face folder or a hub id");
    command.add_option("--profile", overrides_.profile, "The settings to start from")
        ->type_name("NAME|FILE");
    command.add_option("--set", overrides_.assignments, "Change one setting; may be repeated")
        ->type_name("KEY=VALUE")
        ->allow_extra_args(false);
    return command;
  }

  /// An argument that stands for a key.
  template <class Type>
  void add_setting(CLI::App& command, const char* name, const char* key, const char* help) {
    command.add_option_function<Type>(
        name,
        [=, this](const Type& value) {
          overrides_.flags.push_back({key, value, name});
        },
        fmt::format("{} ({})", help, key));
  }

  int run(int argc, char** argv) {
    try {
      app_.parse(argc, argv);
    } catch (const CLI::Success& request) {
      return app_.exit(request);
    } catch (const CLI::ParseError& error) {
      const auto commands = app_.get_subcommands();
      throw Error(fmt::format("{}; see `reprise {}--help`", error.what(),
                              commands.empty() ? "" : commands[0]->get_name() + ' '));
    }
    if (!action_) {
      fmt::print(stderr, "{}", app_.help());
      return 1;
    }
    Runtime runtime = start_runtime(overrides_);
    return action_(runtime);
  }

 private:
  CLI::App app_{"A local LLM server for long agent conversations.", "reprise"};
  Overrides overrides_;
  Action action_;
};

void add_report(CommandLine& line, const char* name, const char* help,
                void (*report)(Runtime&, bool json)) {
  const auto json = std::make_shared<bool>(false);
  line.add(name, help,
           [=](Runtime& runtime) {
             report(runtime, *json);
             return 0;
           })
      .add_flag("--json", *json, "Print JSON");
}

Service load(Runtime& runtime) {
  Service service = load_service(runtime);
  runtime.plugins.warn_of_unused_options();
  return service;
}

void add_serve(CommandLine& line) {
  CLI::App& command = line.add("serve", "Serve a model over HTTP", [](Runtime& runtime) {
    return serve(runtime.settings.server, [&runtime] { return load(runtime); });
  });
  line.add_setting<std::string>(command, "--host", "server.host", "The address to listen on");
  line.add_setting<std::int64_t>(command, "--port", "server.port", "The port; 0 takes a free one");
}

void add_chat(CommandLine& line) {
  const auto options = std::make_shared<ChatOptions>();
  CLI::App& command = line.add("chat", "Talk to a model in the terminal", [=](Runtime& runtime) {
    // CLI::Range lets this one through.
    if (std::isnan(options->temperature.value_or(0))) throw Error("--temperature must be a number");
    Service service = load(runtime);
    return chat(service, *options);
  });
  command.add_option("--system", options->system, "The system prompt");
  command.add_option("--temperature", options->temperature, "0 always takes the likeliest token")
      ->check(CLI::Range(0.0, 2.0));
  command.add_option("--seed", options->seed, "Makes the replies repeatable");
  command.add_option("--max-tokens", options->max_tokens, "The most in one reply")
      ->check(CLI::Range(1, kMostTokens));
}

void add_bench(CommandLine& line) {
  const auto options = std::make_shared<BenchOptions>();
  CLI::App& command = line.add("bench", "Measure prefill and decode speed", [=](Runtime& runtime) {
    const int status = bench(runtime, *options);
    runtime.plugins.warn_of_unused_options();
    return status;
  });
  const CLI::Range tokens(0, kMostTokens);
  command.option_defaults()->always_capture_default();
  command.add_option("--depth", options->depths, "Tokens already in the context, such as 0,4096")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->check(tokens);
  command.add_option("--prefill", options->prefill, "Tokens to read")->check(tokens);
  command.add_option("--decode", options->decode, "Tokens to generate")->check(tokens);
  command.add_option("--repeats", options->repeats, "Runs of each measurement")
      ->check(CLI::Range(1, 1000));
  command.add_flag("--json", options->json, "Print JSON");
}

}  // namespace
}  // namespace reprise

int main(int argc, char** argv) {
  using namespace reprise;
  try {
    CommandLine line;
    add_serve(line);
    add_chat(line);
    add_bench(line);
    add_report(line, "pull", "Download a model, or check and update it", report_pull);
    add_report(line, "config", "Show each setting and where it came from", report_config);
    add_report(line, "plugins", "List the plugins, and whether they can run here", report_plugins);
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
