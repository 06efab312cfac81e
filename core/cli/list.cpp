#include "core/cli/list.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "core/cli/served_models.hpp"
#include "core/lib/base/error.hpp"
#include "core/lib/base/json.hpp"
#include "core/lib/base/strings.hpp"
#include "core/lib/checkpoint/checkpoint.hpp"
#include "core/lib/hub/cache.hpp"

namespace reprise::listing {
namespace {
namespace fs = std::filesystem;

constexpr std::chrono::seconds kPatience(3);

struct Row {
  std::string name;
  std::string origin;  ///< "profile", "hub" or "server".
  std::string source;  ///< What stands behind the name, if that is not the name itself.
  fs::path path = {};  ///< Empty if it is not here.
  std::uint64_t bytes = 0;
  std::string state = {};  ///< As the server says; empty if that does not have it.
  std::string served_as = {};
  std::string fault = {};  ///< Why it cannot be served.
};

struct ServerAnswer {
  std::string url;  ///< Empty if there is none to ask.
  std::vector<ServedModel> models = {};
  std::string fault = {};
};

bool is_same_file(const fs::path& one, const fs::path& other) {
  std::error_code absent;
  return fs::equivalent(one, other, absent);
}

/// Adds what the model's headers say. Without a size yet, it gets that of its weights' files.
Row examined(Row row, PluginRegistry& plugins) {
  if (row.path.empty()) return row;
  try {
    const Checkpoint model = open_checkpoint(row.path);
    std::set<const File*> files;
    for (const auto& [name, tensor] : model.tensors) files.insert(tensor.file.get());
    if (row.bytes == 0) {
      for (const File* file : files) row.bytes += file->size();
    }
    plugins.family(model.architecture);
  } catch (const Error& error) {
    row.fault = error.what();
  }
  return row;
}

/// Takes the first source that is here, as a start would.
Row profile_row(const std::string& name, const std::vector<std::string>& sources) {
  for (const std::string& source : sources) {
    std::error_code unreadable;
    if (fs::exists(source, unreadable)) return {name, "profile", source, source};
    const std::optional<HubId> id = parse_hub_id(source);
    const auto path = id ? hub::RepositoryCache(*id).find_model() : std::nullopt;
    if (path) return {name, "profile", source, *path};
  }
  return {name, "profile", sources.front()};
}

std::vector<Row> local_rows(Runtime& runtime) {
  std::vector<Row> rows;
  for (const ModelConfig& model : runtime.models) {
    // The default profile's choices are listed only once they are in the hub's cache.
    if (std::ranges::find(model.effective, "model.source", &Setting::key)->is_default) continue;
    Row& row = rows.emplace_back(profile_row(model.name, model.settings.model.source));
    if (row.name.empty()) row.name.swap(row.source);
  }
  for (const hub::CachedModel& model : hub::cached_models()) {
    bool is_named = false;
    for (Row& row : rows) {
      if (row.origin != "profile" || !is_same_file(row.path, model.path)) continue;
      row.bytes = model.bytes;
      is_named = true;
    }
    if (!is_named) rows.push_back({model.name, "hub", "", model.path, model.bytes});
  }
  for (Row& row : rows) row = examined(std::move(row), runtime.plugins);
  return rows;
}

/// A server that listens on all addresses is asked on loopback.
std::string configured_url(const ServerSettings& server) {
  if (server.port == 0) return {};
  std::string host(trim(server.host, "[]"));
  if (host == "0.0.0.0") host = "127.0.0.1";
  if (host == "::") host = "::1";
  if (host.find(':') != host.npos) host = '[' + host + ']';
  return fmt::format("http://{}:{}", host, server.port);
}

ServerAnswer ask(const ServerSettings& server, const ListOptions& options) {
  ServerAnswer answer{options.url.empty() ? configured_url(server) : options.url};
  if (answer.url.empty()) return {"", {}, "server.port is 0; give --url"};
  std::string key = options.api_key.empty() ? server.api_key : options.api_key;
  if (key.empty() && !server.keys.empty()) key = server.keys.begin()->second;
  replaying::Client client(answer.url, key);
  client.set_timeout(kPatience);
  try {
    answer.models = fetch_served_models(client, false);
  } catch (const Error& error) {
    answer.fault = error.what();
  }
  return answer;
}

void add_served(const ServedModel& model, std::vector<Row>& rows, PluginRegistry& plugins) {
  auto row = std::ranges::find(rows, model.id, &Row::name);
  if (row == rows.end()) {
    row = std::ranges::find_if(rows, [&](const Row& it) {
      return it.served_as.empty() && is_same_file(it.path, model.source);
    });
  }
  if (row == rows.end()) {
    std::error_code unreadable;
    const std::string path = fs::exists(model.source, unreadable) ? model.source : "";
    rows.push_back(examined({path.empty() ? model.id : path, "server", "", path}, plugins));
    row = rows.end() - 1;
  }
  row->state = model.state.empty() ? "listed" : model.state;
  row->served_as = model.id;
}

/// The cache is shared with other programs, whose models would only crowd the table.
bool is_left_out(const Row& row) { return row.origin == "hub" && !row.fault.empty(); }

void print_table(const std::vector<Row>& all) {
  std::vector<Row> rows = all;
  const std::size_t left_out = std::erase_if(rows, is_left_out);
  std::size_t width = 4;
  for (const Row& row : rows) width = std::max(width, count_characters(printable(row.name)));
  const auto print = [width](std::string_view name, std::string_view size, std::string_view state,
                             std::string_view note) {
    const std::string line = fmt::format("{:<{}}  {:>10}  {:<9}  {}", printable(name), width, size,
                                         printable(state), printable(note));
    fmt::print("{}\n", trim_end(line));
  };
  if (rows.empty()) {
    fmt::print("No model is here; `reprise pull OWNER/NAME` downloads one.\n");
  } else {
    print("NAME", "SIZE", "STATE", "");
  }
  for (const Row& row : rows) {
    std::vector<std::string> notes;
    if (!row.source.empty()) notes.push_back(row.source);
    if (row.path.empty()) notes.emplace_back("not on this machine");
    if (!row.served_as.empty() && row.served_as != row.name)
      notes.push_back("served as " + row.served_as);
    if (!row.fault.empty()) notes.push_back(row.fault);
    print(row.name, row.bytes > 0 ? format_size(row.bytes) : "-",
          row.state.empty() ? "-" : row.state, join(notes, "; "));
  }
  if (left_out > 0) {
    fmt::print("\n{} more in the hub's cache cannot be served; --json says why.\n", left_out);
  }
}

Json text_or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

void print_all(const std::vector<Row>& rows, const ServerAnswer& server) {
  Json report = {
      {"models", Json::array()},
      {"left_out", Json::array()},
      {"server", {{"url", text_or_null(server.url)}, {"error", text_or_null(server.fault)}}}};
  for (const Row& row : rows) {
    report[is_left_out(row) ? "left_out" : "models"].push_back(
        {{"name", row.name},
         {"origin", row.origin},
         {"source", row.source.empty() ? row.name : row.source},
         {"path", text_or_null(row.path)},
         {"bytes", row.bytes > 0 ? Json(row.bytes) : Json()},
         {"state", text_or_null(row.state)},
         {"served_as", text_or_null(row.served_as)},
         {"error", text_or_null(row.fault)}});
  }
  fmt::print("{}\n", dump_json(report, 2));
}

}  // namespace
}  // namespace reprise::listing

namespace reprise {

int list_models(Runtime& runtime, const ListOptions& options) {
  std::vector<listing::Row> rows = listing::local_rows(runtime);
  const listing::ServerAnswer server = listing::ask(runtime.settings.server, options);
  for (const ServedModel& model : server.models) listing::add_served(model, rows, runtime.plugins);
  if (options.json) {
    listing::print_all(rows, server);
    return 0;
  }
  listing::print_table(rows);
  if (!server.fault.empty()) {
    fmt::print("\nNo server says what is loaded: {}.\n", printable(server.fault));
  }
  return 0;
}

}  // namespace reprise
