// Reading messages from a person at a terminal, through libedit.
#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>

namespace reprise {

/// Reads UTF-8 from standard input, which must be a terminal, and draws on standard error. It has
/// the keys of Emacs, unless ~/.editrc says otherwise. Pasted text is taken whole, with its line
/// breaks, if the terminal marks it. There may be only one, and only its thread may use it.
class LineEditor {
 public:
  /// Earlier messages come from `history_file`, and new ones are added to it, for its owner's eyes
  /// only. With an empty path they last as long as the editor. `stop` is asked ten times a second.
  LineEditor(std::filesystem::path history_file, std::function<bool()> stop);
  ~LineEditor();

  /// Shows a prompt, and returns what was entered. Returns nothing at the end of the input, or once
  /// `stop` holds. Between calls the terminal is as it was found.
  std::optional<std::string> read();

  /// Adds a message to the history. If the file cannot be written, that is warned of once.
  void remember(const std::string& message);

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace reprise
