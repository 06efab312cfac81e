// host_experts
//
// Times a layer of Qwen3-30B-A3B's experts in Q4_K_M on the kernels that a GPU backend runs on the
// processor, and on the CPU backend of the ggml that the build found. It also times unpacking them
// for the card. Each has one thread, whose own clock is read; figures are medians of interleaved
// runs.
#include <cstdio>
#include <ctime>
#include <numeric>
#include <reprise/made_tensor.hpp>

#include "plugins/backends/cpu/subgraph_runner.hpp"
#include "plugins/backends/ggml/library.hpp"
#include "tests/support/random_model.hpp"

namespace reprise::ggml {
namespace {

constexpr std::uint32_t kWidth = 2048;
constexpr std::uint32_t kInner = 768;
constexpr std::uint32_t kExperts = 128;
constexpr std::uint32_t kChosen = 8;
constexpr std::uint32_t kMostTokens = 256;

/// All its experts have the same values, which are quick to make.
class Experts {
 public:
  Experts(reprise_type type, std::uint64_t rows, std::uint64_t columns, std::mt19937& random)
      : one_(type, {rows, columns}),
        all_("experts", type, {kExperts, rows, columns},
             [this, rows](std::uint64_t first, std::uint64_t count, std::byte* bytes) {
               one_.tensor().read(first % rows, count, bytes);
             }) {
    one_.randomize(random, 0.02F);
  }

  sdk::Tensor tensor() const { return all_.tensor(); }
  std::size_t bytes() const { return kExperts * one_.bytes.size(); }
  ggml_tensor* declare(ggml_context* context) const {
    return ggml_new_tensor_3d(context, static_cast<ggml_type>(tensor().type().type),
                              tensor().columns(), one_.tensor().rows(), kExperts);
  }
  void fill(ggml_tensor* to) const {
    for (std::size_t at = 0; at < bytes(); at += one_.bytes.size())
      ggml_backend_tensor_set(to, one_.bytes.data(), at, one_.bytes.size());
  }

 private:
  test::MemoryTensor one_;
  sdk::MadeTensor all_;
};

struct Layer {
  std::mt19937 random{1};
  Experts gate{REPRISE_Q4_K, kInner, kWidth, random};
  Experts up{REPRISE_Q4_K, kInner, kWidth, random};
  Experts down{REPRISE_Q6_K, kWidth, kInner, random};
};

/// Some tokens' rows, and the experts that they chose.
struct Batch {
  Batch(std::size_t count, std::mt19937& random) : tokens(count), rows(count * kWidth) {
    std::ranges::generate(rows, [&] { return std::normal_distribution<float>()(random); });
    std::vector<std::int32_t> all(kExperts);
    std::iota(all.begin(), all.end(), 0);
    for (std::size_t i = 0; i < count; ++i)
      std::ranges::sample(all, std::back_inserter(ids), kChosen, random);
  }

  std::size_t tokens;
  std::vector<float> rows;
  std::vector<std::int32_t> ids;
};

template <class Body>
double seconds_of(Body body) {
  const auto now = [] {
    timespec time{};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return static_cast<double>(time.tv_sec) + 1e-9 * static_cast<double>(time.tv_nsec);
  };
  const double start = now();
  body();
  return now() - start;
}

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

cpu::SubgraphRunner load_ours(const Layer& layer) {
  sdk::Graph graph{{{.op = "input", .width = kWidth}, {.op = "input", .width = kExperts}}};
  const sdk::Value route =
      sdk::append(graph, {"route", {1}, {}, {{"count", {kChosen}}, {"normalize", {1}}}});
  const auto product = [&](sdk::Value x, const Experts& experts) {
    return sdk::append(graph, {"indexed_matmul", {x, route}, {experts.tensor()}});
  };
  const sdk::Value gated =
      sdk::append(graph, {"swiglu", {product(0, layer.gate), product(0, layer.up)}});
  const sdk::Value mixed = sdk::append(graph, {"mix", {product(gated, layer.down), route}});
  const cpu::Subgraph block{{3, 4, 5, 6, 7}, {0, route}, {mixed}, kMostTokens};
  return {graph, {&block, 1}, {cpu::choose_instruction_set("auto"), 1}};
}

double time_ours(const cpu::SubgraphRunner& runner, const Batch& batch) {
  const std::vector<cpu::Row> rows(batch.tokens);
  return seconds_of([&] {
    for (std::size_t t = 0; t < batch.tokens; ++t) {
      std::copy_n(&batch.rows[t * kWidth], kWidth, runner.input(0, 0)[t]);
      float* shares = std::copy_n(&batch.ids[t * kChosen], kChosen, runner.input(0, 1)[t]);
      std::fill_n(shares, kChosen, 1.0F / kChosen);
    }
    runner.run(0, rows);
  });
}

class Peer {
 public:
  explicit Peer(const Layer& layer)
      : registry_(open_library("cpu", REPRISE_GGML_LIBRARY).registry),
        device_(ggml_backend_reg_dev_get(registry_, 0)),
        backend_(ggml_backend_dev_init(device_, nullptr)),
        context_(new_context()),
        gate_(layer.gate.declare(context_.get())),
        up_(layer.up.declare(context_.get())),
        down_(layer.down.declare(context_.get())),
        weights_(allocate(context_.get())) {
    reinterpret_cast<ggml_backend_set_n_threads_t>(ggml_backend_reg_get_proc_address(
        registry_, "ggml_backend_set_n_threads"))(backend_.get(), 1);
    layer.gate.fill(gate_);
    layer.up.fill(up_);
    layer.down.fill(down_);
  }

  /// The mix is left out, in its favour.
  double time(const Batch& batch) const {
    const Owned<ggml_context> context = new_context();
    ggml_context* c = context.get();
    ggml_tensor* x = ggml_new_tensor_3d(c, GGML_TYPE_F32, kWidth, 1, batch.tokens);
    ggml_tensor* ids = ggml_new_tensor_2d(c, GGML_TYPE_I32, kChosen, batch.tokens);
    ggml_tensor* gated =
        ggml_swiglu_split(c, ggml_mul_mat_id(c, gate_, x, ids), ggml_mul_mat_id(c, up_, x, ids));
    ggml_cgraph* graph = ggml_new_graph_custom(c, kTensors, false);
    ggml_build_forward_expand(graph, ggml_mul_mat_id(c, down_, gated, ids));
    const Owned<ggml_backend_buffer> memory = allocate(c);
    ggml_backend_buffer_clear(memory.get(), 0);
    ggml_backend_tensor_set(x, batch.rows.data(), 0, ggml_nbytes(x));
    ggml_backend_tensor_set(ids, batch.ids.data(), 0, ggml_nbytes(ids));
    return seconds_of([&] { ggml_backend_graph_compute(backend_.get(), graph); });
  }

 private:
  static constexpr std::size_t kTensors = 16;

  static Owned<ggml_context> new_context() {
    const std::size_t graph = ggml_graph_overhead_custom(kTensors, false);
    return Owned<ggml_context>(
        ggml_init({kTensors * ggml_tensor_overhead() + graph, nullptr, true}));
  }
  Owned<ggml_backend_buffer> allocate(ggml_context* context) const {
    return Owned<ggml_backend_buffer>(
        ggml_backend_alloc_ctx_tensors_from_buft(context, ggml_backend_dev_buffer_type(device_)));
  }

  ggml_backend_reg_t registry_;
  ggml_backend_dev_t device_;
  Owned<ggml_backend> backend_;
  Owned<ggml_context> context_;
  ggml_tensor* gate_;
  ggml_tensor* up_;
  ggml_tensor* down_;
  Owned<ggml_backend_buffer> weights_;
};

void compare() {
  Layer layer;
  const cpu::SubgraphRunner runner = load_ours(layer);
  const Peer peer(layer);
  for (const std::size_t tokens : {1U, 4U, kMostTokens}) {
    std::vector<double> ours;
    std::vector<double> ratios;
    for (int run = 0; run < (tokens == kMostTokens ? 3 : 41); ++run) {
      const Batch batch(tokens, layer.random);
      ours.push_back(time_ours(runner, batch));
      ratios.push_back(peer.time(batch) / ours.back());
    }
    const double products = 3.0 * kChosen * kInner * kWidth * static_cast<double>(tokens);
    std::printf(
        "%3zu tokens: %7.2f ms, %5.1f G products a second, %4.1f times as fast as ggml %s\n",
        tokens, 1e3 * median(ours), 1e-9 * products / median(ours), median(ratios), ggml_version());
  }
  std::vector<std::byte> staging(8 << 20);
  for (const auto& [node, experts] : {std::pair(3, &layer.gate), std::pair(6, &layer.down)}) {
    std::vector<double> times(3);
    for (double& time : times)
      time = seconds_of([&, own = node] { runner.unpack(own, staging, {}); });
    std::printf("unpacking %s: %.1f GB a second\n",
                std::string(experts->tensor().type().name).c_str(),
                1e-9 * static_cast<double>(experts->bytes()) / median(times));
  }
}

}  // namespace
}  // namespace reprise::ggml

int main() try { reprise::ggml::compare(); } catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
