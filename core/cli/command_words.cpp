#include "core/cli/command_words.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <optional>

#include "core/cli/foreign_words.hpp"
#include "core/lib/base/error.hpp"
#include "core/lib/base/spelling.hpp"
#include "core/lib/base/strings.hpp"

namespace reprise::wording {
namespace {

bool is_flag(std::string_view word) { return word.size() > 1 && word[0] == '-'; }

/// The word up to where a value could begin, with dashes for underscores as llama-server allows.
std::string flag_name(std::string_view word) {
  std::string name;
  for (const unsigned char letter : word) {
    if (std::isalnum(letter) == 0 && letter != '-' && letter != '_') break;
    name += letter == '_' ? '-' : static_cast<char>(letter);
  }
  return name;
}

const Vocabulary::Flag* find_flag(const Vocabulary& command, const std::string& name) {
  const auto found = std::ranges::find_if(command.flags, [&](const Vocabulary::Flag& flag) {
    return flag.name == name || std::ranges::count(flag.other_names, name) > 0;
  });
  return found != command.flags.end() ? &*found : nullptr;
}

/// Follows the words from the program down to a command.
class Checker {
 public:
  explicit Checker(const Vocabulary& program)
      : program_(program), command_(&program), path_(program.name) {}

  void take_plain_word(const std::string& word) {
    if (command_->commands.empty()) return;
    const auto found = std::ranges::find(command_->commands, word, &Vocabulary::name);
    if (found == command_->commands.end()) {
      throw Error(
          fmt::format("{} has no command {}; {}", path_, quote(word), command_advice(word)));
    }
    command_ = &*found;
    path_ += ' ' + word;
  }

  /// Appends the flag to `checked`. Returns whether it took `next`, which may be null, as its
  /// value.
  bool take_flag(const std::string& word, const std::string* next,
                 std::vector<std::string>& checked) const {
    std::string name = flag_name(word);
    std::string rest = word.substr(name.size());
    // As in -t8.
    if (word.size() > 2 && word.find_first_not_of("0123456789", 2) == word.npos) {
      const Vocabulary::Flag* letter = find_flag(*command_, word.substr(0, 2));
      if (letter != nullptr && letter->takes_value) {
        name = letter->name;
        rest = '=' + word.substr(2);
      }
    }
    const Vocabulary::Flag* flag = find_flag(*command_, name);
    if (flag == nullptr) refuse_flag(name);
    if (!rest.empty() && rest[0] != '=') {
      throw Error(fmt::format("{} runs into the next word; put a space between them", name));
    }
    if (!flag->takes_value) {
      checked.push_back(flag->name + rest);
      return false;
    }
    if (rest.empty() && (next == nullptr || !can_be_value(*flag, *next))) {
      throw Error(fmt::format("{} needs a value; if that starts with a dash, write {}=VALUE", name,
                              flag->name));
    }
    checked.insert(checked.end(), {flag->name, rest.empty() ? *next : rest.substr(1)});
    return rest.empty();
  }

 private:
  std::string see_help() const { return fmt::format("see `{} --help`", path_); }

  /// Taking a flag for a value would leave that flag's own, which may be a key, to be shown as a
  /// model's name. A random key may itself start with a dash.
  bool can_be_value(const Vocabulary::Flag& flag, const std::string& word) const {
    if (!is_flag(word) || std::isdigit(static_cast<unsigned char>(word[1])) != 0) return true;
    return (flag.name == "--api-key" || word.find(' ') != word.npos) &&
           find_flag(*command_, flag_name(word)) == nullptr;
  }

  std::string command_advice(const std::string& word) const {
    if (const auto advice = advice_for_command(path_ + ' ' + word)) return *advice;
    std::vector<std::string> names;
    names.reserve(command_->commands.size());
    for (const Vocabulary& command : command_->commands) names.push_back(command.name);
    if (const auto near = nearest_word(word, names)) return "the nearest is " + *near;
    if (command_ != &program_) return "use " + join(names);
    const auto of_run = nearest_word(word, {"build", "test", "lint", "fuzz", "check-gpu"});
    return of_run ? "a checkout has `./run " + *of_run + '`' : see_help();
  }

  /// Those of the commands below `command` that take the flag.
  static std::vector<std::string> takers(const Vocabulary& command, const std::string& name) {
    std::vector<std::string> names;
    for (const Vocabulary& inner : command.commands) {
      if (find_flag(inner, name) != nullptr) names.push_back(inner.name);
      for (const std::string& it : takers(inner, name)) {
        names.push_back(fmt::format("{} {}", inner.name, it));
      }
    }
    return names;
  }

  std::string flag_advice(const std::string& name) const {
    if (!takers(*command_, name).empty()) return "put it after the command";
    // The agents' flags are not llama-server's.
    const bool launches = command_->name == "launch";
    const bool runs_model = find_flag(*command_, "--threads") != nullptr;
    if (const auto advice = runs_model ? advice_for_flag(name) : std::nullopt) return *advice;
    const std::vector<std::string> others = takers(program_, name);
    std::vector<std::string> names;
    for (const Vocabulary::Flag& flag : command_->flags) {
      names.push_back(flag.name);
      names.insert(names.end(), flag.other_names.begin(), flag.other_names.end());
    }
    if (const auto near = nearest_word(name, names); near && others.empty()) {
      return "the nearest is " + *near;
    }
    if (launches) return "put what is for the client after --";
    return others.empty() ? see_help() : "it is a flag of " + join(others);
  }

  [[noreturn]] void refuse_flag(const std::string& name) const {
    const std::string_view letters = trim_start(name, "-");
    if (letters.starts_with("api-key") && letters.size() > 7 && !advice_for_flag(name)) {
      throw Error("--api-key runs into the next word; put a space between them");
    }
    throw Error(fmt::format("{} has no flag {}; {}", path_, quote(name), flag_advice(name)));
  }

  const Vocabulary& program_;
  const Vocabulary* command_;
  std::string path_;  ///< Such as "reprise cache prune".
};

}  // namespace
}  // namespace reprise::wording

namespace reprise {

std::vector<std::string> check_words(const Vocabulary& program,
                                     const std::vector<std::string>& words) {
  wording::Checker checker(program);
  std::vector<std::string> checked;
  auto word = words.begin();
  for (; word != words.end() && *word != "--"; ++word) {
    if (!wording::is_flag(*word)) {
      checker.take_plain_word(*word);
      checked.push_back(*word);
    } else if (checker.take_flag(*word, word + 1 != words.end() ? &word[1] : nullptr, checked)) {
      ++word;
    }
  }
  checked.insert(checked.end(), word, words.end());
  return checked;
}

}  // namespace reprise
