// dump_step MODEL PART FOLDER [KEY=VALUE]...
// Runs one feed through a part ("main" for the model itself; "vision" finds its mmproj file).
//
// FOLDER has tokens.i32, and may have inputs.f32, positions.i32, and embeddings.f32 with a row for
// each negative token. It gets outputs.f32, and hidden.f32 if the graph has that tap. The graph's
// attributes are printed.
#include <fstream>
#include <iostream>

#include "core/engine/model/model_graph.hpp"
#include "core/engine/plugin/runtime.hpp"
#include "core/lib/base/error.hpp"

using namespace reprise;
namespace fs = std::filesystem;

namespace {

template <class Value>
std::vector<Value> read_values(const fs::path& path) {
  if (!fs::exists(path)) return {};
  const File file(path);
  std::vector<Value> values(file.size() / sizeof(Value));
  file.read(0, values.size() * sizeof(Value), values.data());
  return values;
}

void write_values(const fs::path& path, std::span<const float> values) {
  std::ofstream out(path, std::ios::binary);
  if (!out.write(reinterpret_cast<const char*>(values.data()), values.size_bytes()).flush()) {
    throw Error("cannot write " + path.string());
  }
}

void step(const PluginHandle<reprise_backend>& backend, const ModelGraph& graph,
          const reprise_limits& limits, reprise_feed feed) {
  const reprise_backend& table = *backend.table;
  reprise_model* model = nullptr;
  sdk::checked(table.load, &table, backend.host, graph.view(), &limits, &model);
  sdk::checked(table.create, model, &feed.sequence);
  sdk::checked(table.reserve, feed.sequence, feed.token_count);
  const reprise_feed* const feeds = &feed;
  sdk::checked(table.step, model, &feeds, 1);
  table.release(feed.sequence);
  table.unload(model);
}

void dump(const PluginHandle<reprise_backend>& backend, const ModelGraph& graph,
          const fs::path& folder) {
  const auto tokens = read_values<std::int32_t>(folder / "tokens.i32");
  const auto inputs = read_values<float>(folder / "inputs.f32");
  const auto positions = read_values<std::int32_t>(folder / "positions.i32");
  const auto given = read_values<float>(folder / "embeddings.f32");
  const auto& nodes = graph.graph().nodes;
  std::vector<const float*> embeddings(tokens.size());
  for (std::size_t i = 0, used = 0; i < tokens.size(); ++i) {
    if (tokens[i] < 0) embeddings[i] = &given.at(used++ * nodes.front().width);
  }
  const auto join = std::ranges::find(nodes, "join", &sdk::Node::op);
  const auto count = static_cast<std::uint32_t>(tokens.size());
  const std::uint32_t outputs = join == nodes.end() ? count : count / join->integer("count");
  const std::vector<sdk::Value> tapped = graph.named(REPRISE_TAP_HIDDEN);
  std::vector<float> rows(std::size_t{outputs} * graph.vocabulary());
  std::vector<float> hidden(tapped.empty() ? 0 : tokens.size() * nodes[tapped[0]].width);
  float* const taps = hidden.data();
  step(backend, graph,
       {sizeof(reprise_limits), count, count, outputs, count + 256, 1, nullptr, 0, 1, tapped.data(),
        tapped.size()},
       {sizeof(reprise_feed), nullptr, tokens.data(), count, outputs, rows.data(), 0, 0,
        inputs.data(), &taps, embeddings.data(), positions.empty() ? nullptr : positions.data()});
  write_values(folder / "outputs.f32", rows);
  write_values(folder / "hidden.f32", hidden);
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc < 4) throw Error("usage: dump_step MODEL PART FOLDER [KEY=VALUE]...");
  Runtime runtime = start_runtime({.assignments = {argv + 4, argv + argc}});
  const std::string part = argv[2];
  const Checkpoint checkpoint = open_checkpoint(argv[1]);
  const std::optional<fs::path> projector =
      part == REPRISE_PART_VISION ? find_projector(checkpoint) : std::nullopt;
  const ModelGraph graph(projector ? open_checkpoint(*projector) : checkpoint,
                         runtime.plugins.family(checkpoint.architecture),
                         runtime.settings.model.weights, {.part = part == "main" ? "" : part});
  dump(runtime.plugins.backend(runtime.settings.backend), graph, argv[3]);
  for (const auto& [name, values] : graph.graph().attributes) {
    std::cout << name;
    for (const double value : values) std::cout << ' ' << value;
    std::cout << '\n';
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
