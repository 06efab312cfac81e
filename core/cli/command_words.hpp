// The words of a command line, checked against what the commands take before any is acted on.
#pragma once

#include <string>
#include <vector>

namespace reprise {

/// What the program, or one of its commands, takes.
struct Vocabulary {
  struct Flag {
    std::string name;                      ///< Such as "--threads".
    std::vector<std::string> other_names;  ///< Such as "-t". One dash may lead several letters.
    bool takes_value = false;
  };

  std::string name;
  std::vector<Flag> flags;
  std::vector<Vocabulary> commands;  ///< If there are any, one of them comes before other words.
};

/// Returns the `words` that follow the program's name with each flag under its own name. A word
/// with one dash is one flag, and never a run of letters. Throws Error for an unknown command or
/// flag, with what to type if that is known. The error shows no flag's value, which may be a key.
std::vector<std::string> check_words(const Vocabulary& program,
                                     const std::vector<std::string>& words);

}  // namespace reprise
