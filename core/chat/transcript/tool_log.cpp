#include "core/chat/transcript/tool_log.hpp"

#include <fmt/format.h>

#include <nlohmann/json.hpp>
#include <utility>

#include "core/chat/transcript/canonical.hpp"
#include "core/lib/base/strings.hpp"

namespace reprise::transcript {
namespace {

using Names = std::vector<std::string>;

constexpr std::size_t kMaxToolsInWarning = 8;

std::map<std::string, Key> by_name(const ToolList& list) {
  std::map<std::string, Key> tools;
  for (const ToolList::Tool& tool : list.tools) tools[tool.name] = tool.key;
  return tools;
}

Names missing_from(const ToolList& list, const std::map<std::string, Key>& earlier) {
  const auto present = by_name(list);
  Names names;
  for (const auto& [name, key] : earlier) {
    if (!present.contains(name)) names.push_back(name);
  }
  return names;
}

void add_clause(Names& clauses, std::string_view label, Names names) {
  if (names.empty()) return;
  const std::size_t count = names.size();
  names.resize(std::min(count, kMaxToolsInWarning));
  for (std::string& name : names) name = quote(name);
  if (count > names.size()) names.push_back(fmt::format("and {} more", count - names.size()));
  clauses.push_back(fmt::format("{}: {}", label, join(names)));
}

}  // namespace

ToolList ToolList::of(std::vector<std::string> definitions) {
  ToolList list{std::move(definitions)};
  KeyBuilder all("reprise history tools");
  for (const std::string& definition : list.definitions) {
    const Json tool = parse_json(definition, fmt::format("tool {}", list.tools.size()));
    const Key key = KeyBuilder("reprise history tool").text(canonical(tool)).finish();
    list.tools.push_back({reply::tool_name(tool), key});
    all.key(key);
  }
  if (!list.tools.empty()) list.key = all.finish();
  return list;
}

bool ToolList::has_names_of(const ToolList& other) const {
  return tools.size() == other.tools.size() && missing_from(*this, by_name(other)).empty();
}

ToolLog::ToolLog(ToolList opening)
    : opening_(std::move(opening)), current_(opening_), shown_(by_name(opening_)) {}

std::string ToolLog::advance(ToolList next) {
  const auto before = by_name(current_);
  Names defined;
  Names restored;
  for (std::size_t index = 0; index < next.tools.size(); ++index) {
    const auto& [name, key] = next.tools[index];
    if (std::exchange(shown_[name], key) != key) {
      defined.push_back(dump_json(parse_json(next.definitions[index], "a tool")));
    } else if (!before.contains(name)) {
      restored.push_back(name);
    }
  }
  Names lines;
  if (!defined.empty()) {
    lines.push_back(
        "These tools are new or have changed, and can be called from now on:\n<tools>\n" +
        join(defined, "\n") + "\n</tools>");
  }
  if (!restored.empty()) lines.push_back("These tools can be called again: " + join(restored));
  if (const Names removed = missing_from(next, before); !removed.empty()) {
    const std::string gone = "These tools can no longer be called: " + join(removed);
    lines.push_back(next.tools.empty() ? "No tool can be called now."
                                       : gone + ". Call the other tools as before.");
  }
  current_ = std::move(next);
  return join(lines, "\n");
}

Names ToolLog::withdrawn() const { return missing_from(current_, shown_); }

std::optional<std::string> ToolLog::warning() const {
  const auto first = by_name(opening_);
  Names added;
  Names changed;
  for (const auto& [name, key] : current_.tools) {
    const auto found = first.find(name);
    if (found == first.end()) {
      added.push_back(name);
    } else if (found->second != key) {
      changed.push_back(name);
    }
  }
  Names clauses;
  add_clause(clauses, "added", added);
  add_clause(clauses, "changed", changed);
  add_clause(clauses, "removed, and no longer callable", withdrawn());
  if (clauses.empty()) return {};
  return "the tools changed in mid-conversation, so the prompt keeps its opening and tells the "
         "model where they did; " +
         join(clauses, "; ");
}

}  // namespace reprise::transcript
