#include "backend.hpp"

#include <reprise/ops.hpp>

#include "engine.hpp"
#include "survey.hpp"

namespace reprise::ggml {
namespace {

/// An integrated GPU still beats the processor at reading a prompt, but any card beats it. Where
/// two plugins can run one, they keep their order.
constexpr std::int32_t kIntegratedDivisor = 4;

/// An installed tree has its own copy.
std::string default_library() {
  const std::filesystem::path copy = plugin_folder().parent_path() / "ggml";
  std::error_code unreadable;
  return std::filesystem::exists(copy, unreadable) ? copy.string() : built_library();
}

Options read_options(sdk::Host host) {
  const std::string library = host.option("library");
  return {host.integer_option("device"),
          library.empty() ? default_library() : library,
          host.size_option("memory"),
          static_cast<std::uint32_t>(host.integer_option("kv_room")),
          host.option("attention_on_cpu") == "true",
          static_cast<int>(host.integer_option("threads"))};
}

Options prepare(sdk::Host host) {
  send_messages_to(host);
  return read_options(host);
}

sdk::Option integer(const char* name, const char* value, const char* help, double least,
                    double most) {
  return {name, REPRISE_OPTION_INTEGER, value, help, {}, least, most};
}

}  // namespace

sdk::Manifest Backend::manifest() const {
  return {
      kind_.name,
      REPRISE_VERSION,
      kind_.summary,
      {integer("device", "-1", "The card's number; -1 is the best one", -1, 255),
       {"memory", REPRISE_OPTION_SIZE_OR_AUTO, "auto",
        "The most to take of the card's memory; auto is what is free, less up to 1 GiB"},
       integer("kv_room", "16384",
               "Weights move to the CPU until the card has room for this many tokens", 1, 1 << 24),
       {"attention_on_cpu", REPRISE_OPTION_BOOLEAN, "false",
        "Let attention and recurrence run on the CPU, which is slow"},
       integer("threads", "0", "For what runs on the CPU; 0 is one for each performance core", 0,
               1024),
       {"library", REPRISE_OPTION_PATH, "",
        "The folder of ggml's libraries; empty is the installed copy, or the build's"}}};
}

sdk::Verdict Backend::probe(sdk::Host host) const {
  // Whoever names a library knows of a device, perhaps in a place that we would not look.
  if (host.option("library").empty()) {
    if (const auto reason = kind_.absence()) {
      if (has_display_card(kind_.pci_vendor)) throw sdk::Failure(*reason);
      throw sdk::Absent(*reason);
    }
  }
  const std::string remedy = std::string("./run build gets it, or install ") + kind_.package;
  if (built_library().empty()) throw sdk::Failure("it was built without ggml; " + remedy);

  const Options options = read_options(host);
  Survey found{};
  try {
    found = survey(kind_.name, options);
  } catch (const sdk::Failure& failure) {
    if (failure.status() != REPRISE_UNSUPPORTED) throw;
    throw sdk::Failure(failure.what() + ("; " + remedy));
  }
  const auto& [index, card] = found;
  const std::string detail = "device " + std::to_string(index) + ", " + card.name + ", " +
                             std::to_string(card.free_bytes >> 20) + " of " +
                             std::to_string(card.total_bytes >> 20) + " MiB free";
  if (card.is_software()) return {detail + "; a software GPU, slower than cpu", -1};
  return {detail, card.integrated ? kind_.priority / kIntegratedDivisor : kind_.priority};
}

sdk::Device Backend::device(sdk::Host host) const { return describe_device(kind_, prepare(host)); }

/// Whether the device has a kernel depends on shapes, so `plan` asks that.
void Backend::accept(sdk::Host /*host*/, const sdk::Node& node) const {
  // clang-format off
  sdk::require_known(node, {
      "embed", "input", "token", "position", "matmul", "head_matmul", "add", "mul", "dot", "repeat",
      "mean", "concat", "concat.runs", "sigmoid", "tanh", "signed_root", "clamp", "swiglu",
      "sigmoid_gate", "gelu", "custom", "scale", "scale_by_position", "slice", "rms_norm",
      "rms_norm.run", "layer_norm", "lookup", "resample", "rope", "rope.placed", "ngram_embed",
      "route", "route.sigmoid", "indexed_matmul", "indexed_rows", "mix",
      "mutual_attention", "join",
      "attention", "attention.window", "attention.sinks", "attention.lookahead", "latent_attention",
      "select", "sparse_attention",
      "recent", "convolution", "convolution.dilation", "gated_delta"});
  // clang-format on
}

sdk::Footprint Backend::plan(sdk::Host host, const sdk::Graph& graph,
                             const sdk::Limits& limits) const {
  return plan_model(kind_, prepare(host), graph, limits);
}

std::unique_ptr<sdk::Model> Backend::load(sdk::Host host, const sdk::Graph& graph,
                                          const sdk::Limits& limits) const {
  return load_model(kind_, prepare(host), graph, limits);
}

}  // namespace reprise::ggml
