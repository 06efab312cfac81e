// What all commands share: the settings' arguments, and the errors of a wrong command line.
#pragma once

#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cstdio>
#include <cstring>
#include <functional>
#include <set>
#include <sstream>
#include <string>

#include "core/cli/command_words.hpp"
#include "core/engine/config/key_names.hpp"
#include "core/engine/plugin/runtime.hpp"
#include "core/lib/base/error.hpp"
#include "core/lib/base/key.hpp"
#include "core/lib/hub/hub_id.hpp"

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

  /// The server's keys, as llama-server takes them.
  void add_api_keys(CLI::App& command) {
    const auto take = [this](const std::string& list) {
      std::istringstream keys(list + ',');
      for (std::string key; std::getline(keys, key, ',');) {
        // An unset variable of the shell must not open the server.
        if (key.empty()) throw Error("--api-key is empty; give a key, or leave the flag out");
        keys_.insert(key);
      }
    };
    command.add_option("--api-key", "What clients must send (server.api_key); or several, as A,B")
        ->type_name("KEY")
        ->take_all()
        ->each(take);
  }

  /// Overwrites the value of --api-key in `argv`, since other users can read a command line.
  int run(int argc, char** argv) {
    std::vector<std::string> words = check_words(vocabulary_of(app_), {argv + 1, argv + argc});
    hide_keys(argc, argv);
    std::ranges::reverse(words);
    try {
      app_.parse(std::move(words));
    } catch (const CLI::Success& request) {
      return app_.exit(request);
    } catch (const CLI::ParseError& error) {
      throw Error(fmt::format("{}; see `{} --help`", error.what(), words_from(app_)));
    }
    if (!action_) {
      fmt::print(stderr, "{}", app_.help());
      return 1;
    }
    set_api_keys();
    return action_();
  }

 private:
  CLI::App& with_model(CLI::App& command) {
    command.add_option("MODEL", overrides_.models,
                       "A GGUF file, a Hugging Face folder or a hub id (model.source), or the NAME "
                       "of a table [models.NAME]");
    // CLI11 fills in options in this order, so these add to what MODEL has set.
    add_llama_flags(command);
    return command;
  }

  /// Those of llama-server's that fingers know, with its meanings.
  void add_llama_flags(CLI::App& command) {
    const auto set = [this](std::string_view key, SettingValue value, const char* flag) {
      overrides_.flags.push_back({std::string(key), std::move(value), flag});
    };
    const auto model = [this](const std::string& source) { overrides_.models.push_back(source); };
    const auto repository = [=](const std::string& id) {
      if (!parse_hub_id(id)) throw Error("-hf takes OWNER/NAME[:QUANTIZATION]; for a path use -m");
      model(id);
    };
    const auto context = [=](std::int64_t tokens) {
      set("model.context", tokens == 0 ? SettingValue("auto") : tokens, "--ctx-size");
    };
    const auto threads = [=](std::int64_t count) {
      set(kBackendThreads, count > 0 ? count : std::int64_t{usable_processors()}, "--threads");
    };
    command.add_option("-m,--model", "The same as MODEL")
        ->type_name("MODEL")
        ->take_all()
        ->each(model);
    command.add_option("--hf-repo", "Or -hf: a hub id as MODEL")
        ->type_name("OWNER/NAME[:QUANT]")
        ->take_all()
        ->each(repository);
    command
        .add_option_function<std::int64_t>(
            "-c,--ctx-size", context, "Tokens in a request; 0 is the model's own (model.context)")
        ->take_last();
    command
        .add_option_function<std::int64_t>("-t,--threads", threads,
                                           "Threads to use; -1 is one for each processor")
        ->take_last();
  }

  /// Of several, each is an owner that goes by the key and not by its place in the list, so that no
  /// key gets another's cache when the list changes.
  void set_api_keys() {
    if (keys_.size() > 1)
      overrides_.flags.push_back({"server.api_key", std::string(), "--api-key"});
    for (const std::string& key : keys_) {
      const std::string digest = to_hex(KeyBuilder("owner").text(key).finish()).substr(0, 12);
      overrides_.flags.push_back(
          {keys_.size() == 1 ? "server.api_key" : "server.keys.key-" + digest, key, "--api-key"});
    }
  }

  static Vocabulary vocabulary_of(const CLI::App& command) {
    Vocabulary words{command.get_name()};
    for (const CLI::Option* option : command.get_options()) {
      if (option->get_lnames().empty()) continue;
      Vocabulary::Flag flag{
          "--" + option->get_lnames()[0], {}, option->get_items_expected_max() > 0};
      for (const std::string& letter : option->get_snames())
        flag.other_names.push_back('-' + letter);
      // CLI11 would read these as -h and more letters.
      if (flag.name == "--hf-repo") flag.other_names = {"-hf", "-hfr"};
      words.flags.push_back(std::move(flag));
    }
    for (const CLI::App* inner : command.get_subcommands({})) {
      words.commands.push_back(vocabulary_of(*inner));
    }
    return words;
  }

  static void hide_keys(int argc, char** argv) {
    constexpr std::string_view kFlag = "--api-key=";
    for (int i = 1; i < argc; ++i) {
      std::string word = argv[i];
      std::ranges::replace(word, '_', '-');
      char* key = word.starts_with(kFlag) ? argv[i] + kFlag.size() : nullptr;
      if (word + '=' == kFlag && i + 1 < argc) key = argv[++i];
      if (key != nullptr) std::memset(key, '*', std::strlen(key));
    }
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
  std::set<std::string> keys_;  ///< Those of --api-key.
  std::function<int()> action_;
};

}  // namespace reprise
