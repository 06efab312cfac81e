// What all commands share: the settings' arguments, and the errors of a wrong command line.
#pragma once

#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <cstdio>
#include <functional>
#include <string>

#include "core/engine/plugin/runtime.hpp"
#include "core/lib/base/error.hpp"

namespace reprise {

class CommandLine {
 public:
  using Action = std::function<int(Runtime&)>;
  using BareAction = std::function<int(const Overrides&)>;

  explicit CommandLine(const std::string& version) {
    app_.set_version_flag("--version", version);
    app_.require_subcommand(0, 1);
  }

  /// A command that works on a model.
  CLI::App& add(const char* name, const char* help, const Action& action) {
    return with_model(add_within(app_, name, help, action));
  }

  /// A command that reads no settings and loads no plugins.
  CLI::App& add_plain(const char* name, const char* help, const std::function<int()>& action) {
    return *app_.add_subcommand(name, help)->parse_complete_callback([this, action] {
      action_ = action;
    });
  }

  /// A word that one of several commands follows.
  CLI::App& add_group(const char* name, const char* help) {
    return *app_.add_subcommand(name, help)->require_subcommand(1);
  }

  /// A command that takes the settings, but no model.
  CLI::App& add_within(CLI::App& group, const char* name, const char* help, const Action& action) {
    return add_unstarted(group, name, help, std::bind_front(start, action));
  }

  /// A command outside any group that takes the settings, but no model.
  CLI::App& add_without_model(const char* name, const char* help, const Action& action) {
    return add_within(app_, name, help, action);
  }

  /// A command that reads the settings itself, and takes no model.
  CLI::App& add_unstarted(const char* name, const char* help, const BareAction& action) {
    return add_unstarted(app_, name, help, action);
  }

  static int start(const Action& action, const Overrides& overrides) {
    Runtime runtime = start_runtime(overrides);
    try {
      return action(runtime);
    } catch (const Error& error) {
      throw Error(with_origins(error.what(), runtime.effective));
    }
  }

  /// A command that works on a model, and reads the settings itself.
  CLI::App& add_examining(const char* name, const char* help, const BareAction& action) {
    return with_model(add_unstarted(app_, name, help, action));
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
      throw Error(fmt::format("{}; see `{} --help`", error.what(), words_from(app_)));
    }
    if (!action_) {
      fmt::print(stderr, "{}", app_.help());
      return 1;
    }
    return action_();
  }

 private:
  CLI::App& with_model(CLI::App& command) {
    command.add_option("MODEL", overrides_.models,
                       "A GGUF file, a Hugging Face folder or a hub id (model.source), or the NAME "
                       "of a table [models.NAME]");
    return command;
  }

  CLI::App& add_unstarted(CLI::App& group, const char* name, const char* help,
                          const BareAction& action) {
    CLI::App& command = *group.add_subcommand(name, help);
    command.parse_complete_callback(
        [this, action] { action_ = [this, action] { return action(overrides_); }; });
    command.add_option("--profile", overrides_.profile, "The settings to start from")
        ->type_name("NAME|FILE");
    command.add_option("--set", overrides_.assignments, "Change one setting; may be repeated")
        ->type_name("KEY=VALUE")
        ->allow_extra_args(false);
    return command;
  }

  /// Such as "reprise cache prune".
  static std::string words_from(const CLI::App& command) {
    const auto inner = command.get_subcommands();
    return command.get_name() + (inner.empty() ? "" : ' ' + words_from(*inner[0]));
  }

  CLI::App app_{"A local LLM server for long agent conversations.", "reprise"};
  Overrides overrides_;
  std::function<int()> action_;
};

}  // namespace reprise
