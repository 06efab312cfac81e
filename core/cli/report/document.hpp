// The report as a Markdown file that is fit to be published.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "core/cli/report/note.hpp"

namespace reprise::report {

/// Pairs of a text that must not be shown, and what stands in its place.
using Secrets = std::vector<std::pair<std::string, std::string>>;

/// All that it is given is shown as plain text, without the secrets and without the folders of any
/// absolute path outside /dev.
class Document {
 public:
  explicit Document(Secrets secrets) : secrets_(std::move(secrets)) {}

  /// Where models give different values under one name, each is shown with its models.
  void add_fact(const std::string& name, const std::string& value, const std::string& model = {});
  /// `table` is the kind of note that has such rows.
  void add_row(Note::Kind table, const std::vector<std::string>& cells);
  void add_cut(const std::string& what);
  /// `output` is what the child printed last, or empty.
  void add_failure(const std::string& what, const std::string& output);
  void set_start_log(const std::string& output) { start_log_ = block(output); }

  std::size_t failures() const { return failures_.size(); }

  /// Writes the whole file, with `verdict` at its top. Throws Error.
  void write(const std::filesystem::path& path, const std::string& verdict) const;

 private:
  struct Fact {
    std::string name;
    std::string value;
    std::vector<std::string> models;
  };

  std::string redacted(std::string text) const;
  std::string plain(const std::string& text) const;
  std::string block(const std::string& output) const;
  std::string fact_list() const;
  std::string table(Note::Kind kind, const std::string& opening,
                    const std::vector<std::string>& columns) const;

  Secrets secrets_;
  // These are Markdown already.
  std::vector<Fact> facts_;
  std::map<Note::Kind, std::string> rows_;
  std::string cuts_;
  std::vector<std::string> failures_;
  std::string start_log_;
};

}  // namespace reprise::report
