#include "core/cli/report/document.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <cstring>
#include <fstream>
#include <sstream>

#include "core/cli/report/agreement.hpp"
#include "core/cli/report/speed.hpp"
#include "core/cli/report/survey.hpp"
#include "core/lib/base/error.hpp"
#include "core/lib/base/strings.hpp"

namespace reprise::report {
namespace {

constexpr const char* kErrorsOpening =
    "## Results\n\n"
    "Small generated models. The error of a row of logits is its distance from the right row, over "
    "that row's length. Each cell has the median row's and the worst row's. A batch has sequences "
    "of unequal lengths; an export is imported again, and forked.";

constexpr const char* kSpeedOpening =
    "## Speed\n\n"
    "Random weights in real models' shapes, without sampling. As in `llama-bench -fa 1 -d 0,4096`, "
    "pp is prefill, tg is decoding and d is the depth before it. With x, so many streams decode "
    "together, and their tokens are summed. Only a model with all its layers compares with a real "
    "one.";

bool is_in_word(const std::string& text, std::size_t at) {
  return at < text.size() && std::isalnum(static_cast<unsigned char>(text[at])) != 0;
}

/// A short name may be a part of any word, so it counts only by itself.
void replace_words(std::string& text, const std::string& word, const std::string& by) {
  for (std::size_t at = 0; !word.empty() && (at = text.find(word, at)) != std::string::npos;) {
    const bool is_alone =
        word.size() >= 8 || (!is_in_word(text, at - 1) && !is_in_word(text, at + word.size()));
    if (is_alone) text.replace(at, word.size(), by);
    at += is_alone ? by.size() : 1;
  }
}

/// "in /a/b/c.so:" becomes "in .../c.so:". Devices keep their names.
void drop_folders(std::string& text) {
  for (std::size_t at = 0; (at = text.find('/', at)) != std::string::npos; ++at) {
    if (at > 0 && std::strchr(" \t\n\"'`([=:,", text[at - 1]) == nullptr) continue;
    const std::size_t last = text.rfind('/', text.find_first_of(" \t\n\"'`)]:,", at));
    if (last == at || text.compare(at, 5, "/dev/") == 0) continue;
    text.replace(at, last - at, "...");
    at += 3;
  }
}

template <std::size_t count>
std::vector<std::string> titles(const std::array<const char*, count>& columns) {
  return {columns.begin(), columns.end()};
}

}  // namespace

std::string Document::redacted(std::string text) const {
  for (const auto& [secret, stand_in] : secrets_) replace_words(text, secret, stand_in);
  drop_folders(text);
  return text;
}

std::string Document::plain(const std::string& text) const {
  std::string escaped;
  for (const char each : printable(redacted(text))) {
    if (std::strchr("\\`*[<|~&", each) != nullptr) escaped += '\\';
    escaped += each;
  }
  return escaped;
}

/// No line can end an indented block.
std::string Document::block(const std::string& output) const {
  std::istringstream lines(redacted(output));
  std::string indented;
  for (std::string line; std::getline(lines, line);) indented += "    " + printable(line) + '\n';
  return indented;
}

void Document::add_fact(const std::string& name, const std::string& value,
                        const std::string& model) {
  const Fact fact{plain(name), plain(value)};
  auto found = std::ranges::find_if(
      facts_, [&](const Fact& it) { return it.name == fact.name && it.value == fact.value; });
  if (found == facts_.end()) found = facts_.insert(found, fact);
  if (!model.empty() && std::ranges::count(found->models, plain(model)) == 0)
    found->models.push_back(plain(model));
}

void Document::add_row(Note::Kind table, const std::vector<std::string>& cells) {
  for (const std::string& cell : cells) rows_[table] += "| " + plain(cell) + ' ';
  rows_[table] += "|\n";
}

void Document::add_cut(const std::string& what) { cuts_ += "- " + plain(what) + '\n'; }

void Document::add_failure(const std::string& what, const std::string& output) {
  failures_.push_back(plain(what) + (output.empty() ? "\n" : ". Its last output:\n\n") +
                      block(output));
}

std::string Document::fact_list() const {
  std::string list;
  for (const Fact& fact : facts_) {
    const bool varies = std::ranges::count(facts_, fact.name, &Fact::name) > 1;
    list += fmt::format("- {}: {}{}\n", fact.name, fact.value,
                        varies && !fact.models.empty() ? ", for " + join(fact.models) : "");
  }
  return list;
}

std::string Document::table(Note::Kind kind, const std::string& opening,
                            const std::vector<std::string>& columns) const {
  if (!rows_.contains(kind)) return "";
  return fmt::format("\n{}\n\n| {} |\n| {} |\n{}", opening, join(columns, " | "),
                     join(std::vector<std::string>(columns.size(), "---"), " | "), rows_.at(kind));
}

void Document::write(const std::filesystem::path& path, const std::string& verdict) const {
  std::ofstream file(path);
  file << "# Reprise report\n\n**" << verdict << "**\n\n" << fact_list();
  if (!failures_.empty()) file << "\n## Failures\n\n" << join(failures_, "\n");
  file << table(Note::Kind::backend, "## Backends", titles(kBackendColumns))
       << table(Note::Kind::errors, kErrorsOpening, titles(kErrorColumns))
       << table(Note::Kind::speed, kSpeedOpening, titles(kSpeedColumns));
  if (!cuts_.empty()) file << "\n## Cut\n\n" << cuts_;
  if (!start_log_.empty()) file << "\n## The backend's start\n\n" << start_log_;
  if (file.flush()) return;
  throw Error(fmt::format("cannot write {}: {}; give --output another file", quote(path.string()),
                          std::strerror(errno)));
}

}  // namespace reprise::report
