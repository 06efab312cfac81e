// What the child processes of `reprise report` tell their parent.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

namespace reprise::report {

struct Note {
  /// The comments say what `texts` are.
  enum class Kind : std::uint8_t {
    doing,    ///< What a crash or a hang would be in, from now on. It is also a sign of life.
    fact,     ///< A name and a value.
    backend,  ///< A row of the table of backends.
    chosen,   ///< The name of the backend to try.
    errors,   ///< A row of the table of errors.
    speed,    ///< A row of the table of speeds.
    cut,      ///< What was left out, and why.
    wrong,    ///< Which result is past its bound.
    failed,   ///< Why the child cannot go on. It is the last note.
    done,     ///< Nothing. It is the last note.
  };

  Kind kind;
  std::vector<std::string> texts = {};
};

using Notify = std::function<void(const Note&)>;

}  // namespace reprise::report
