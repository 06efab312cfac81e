#include "core/cli/check/trial.hpp"

#include <fmt/format.h>

#include <cmath>
#include <cstring>
#include <numeric>
#include <reprise/made_tensor.hpp>
#include <reprise/ops.hpp>

#include "core/engine/plugin/pairing.hpp"

namespace reprise::check {
namespace {

struct Watch {
  const reprise_delegate* real = nullptr;
  reprise_delegate table{};
  bool was_called = false;
  std::optional<std::string> failure;
};
Watch watch;

reprise_status run_watched(reprise_ops* ops, const reprise_op_call* call, reprise_error* error) {
  watch.was_called = true;
  const reprise_status status = watch.real->run(ops, call, error);
  if (status != REPRISE_OK)
    watch.failure = {error->message, strnlen(error->message, sizeof error->message)};
  return status;
}

PluginHandle<reprise_delegate> watched(const PluginHandle<reprise_delegate>& delegate) {
  watch.real = delegate.table;
  watch.table = sdk::read_sized(delegate.table);
  watch.table.run = run_watched;
  return {delegate.name, &watch.table, delegate.host};
}

}  // namespace

Trial::Trial(PluginHandle<reprise_backend> backend, const sdk::Graph& graph,
             const reprise_limits& limits)
    : backend_(std::move(backend)),
      graph_(graph),
      width_(graph.nodes.back().width),
      footprint_(sdk::sized<reprise_footprint>()),
      model_(nullptr, table().unload) {
  try {
    for (const reprise_node* node : std::span(graph_.get()->nodes, graph_.get()->node_count)) {
      sdk::checked(table().accepts, &table(), backend_.host, node);
    }
    sdk::checked(table().plan, &table(), backend_.host, graph_.get(), &limits, &footprint_);
  } catch (const sdk::Failure& failure) {
    if (failure.status() != REPRISE_UNSUPPORTED) throw;
    throw Skipped(failure.what());
  }
  require(footprint_.window == 0 || REPRISE_HAS(&table(), reprise_backend, drop_window),
          "its footprint has a window, but its table lacks the calls for one");
  reprise_model* model = nullptr;
  sdk::checked(table().load, &table(), backend_.host, graph_.get(), &limits, &model);
  model_.reset(model);
}

reprise_traits Trial::traits() const {
  auto traits = sdk::sized<reprise_traits>();
  table().traits(model_.get(), &traits);
  return traits;
}

Trial::Sequence Trial::create() const {
  reprise_sequence* sequence = nullptr;
  sdk::checked(table().create, model_.get(), &sequence);
  return {sequence, table().release};
}

std::vector<Floats> Trial::step(std::vector<reprise_feed> feeds) const {
  constexpr std::size_t kGuard = 64;
  std::vector<Floats> logits(feeds.size());
  std::vector<const reprise_feed*> list(feeds.size());
  for (std::size_t i = 0; i < feeds.size(); ++i) {
    sdk::checked(table().reserve, feeds[i].sequence, feeds[i].token_count);
    if (footprint_.window > 0)
      sdk::checked(table().reserve_window, feeds[i].sequence, feeds[i].token_count);
    logits[i].assign(feeds[i].output_count * width_ + kGuard, NAN);
    feeds[i].logits = logits[i].data();
    list[i] = &feeds[i];
  }
  sdk::checked(table().step, model_.get(), list.data(), list.size());
  for (Floats& rows : logits) {
    require(std::all_of(rows.end() - kGuard, rows.end(), [](float it) { return std::isnan(it); }),
            "a step wrote past the end of the logits");
    rows.resize(rows.size() - kGuard);
  }
  return logits;
}

Floats Trial::feed(const Sequence& sequence, Tokens tokens, std::size_t chunk) const {
  Floats all;
  for (std::size_t done = 0; done < tokens.size(); done += chunk) {
    const Tokens some = tokens.subspan(done, std::min(chunk, tokens.size() - done));
    const Floats rows = step({feed_of(sequence, some)})[0];
    all.insert(all.end(), rows.begin(), rows.end());
  }
  return all;
}

reprise_feed feed_of(const Trial::Sequence& sequence, Tokens tokens) {
  const auto count = static_cast<std::uint32_t>(tokens.size());
  return {sizeof(reprise_feed), sequence.get(), tokens.data(), count, count};
}

PluginHandle<reprise_backend> backend_of(const Subject& subject) {
  auto whole = subject.handle<reprise_backend>(REPRISE_BACKEND_INTERFACE);
  if (whole.table != nullptr) return whole;
  return pair_backends(watched(subject.handle<reprise_delegate>(REPRISE_DELEGATE_INTERFACE)),
                       subject.runtime.plugins.base_for(whole.name));
}

Rules through_the_delegate(Rules rules) {
  for (Rule& rule : rules) {
    rule.run = [run = std::move(rule.run)] {
      watch.was_called = false;
      watch.failure.reset();
      run();
      if (watch.failure) throw Error("`run` failed: " + *watch.failure);
      if (!watch.was_called) throw Skipped("it takes none of this, in these sizes");
    };
  }
  return rules;
}

Floats dequantize_on(const PluginHandle<reprise_backend>& backend, const sdk::Tensor& tensor) {
  const sdk::MadeTensor table(
      tensor.name(), tensor.get()->type, {tensor.rows(), tensor.columns()},
      [&](auto first, auto count, std::byte* bytes) { tensor.read(first, count, bytes); });
  sdk::Graph graph;
  sdk::append(graph, {"embed", {}, {table.tensor()}});
  std::vector<std::int32_t> rows(tensor.rows());
  std::iota(rows.begin(), rows.end(), 0);
  const Trial trial(backend, graph);
  Floats values;
  for (std::size_t first = 0; first < rows.size(); first += kTrialLimits.context) {
    const std::size_t count = std::min<std::size_t>(kTrialLimits.context, rows.size() - first);
    const Floats some = trial.feed(trial.create(), Tokens(rows).subspan(first, count));
    values.insert(values.end(), some.begin(), some.end());
  }
  return values;
}

Dequantizer dequantizer_for(const Subject& subject) {
  return [&subject](const sdk::Tensor& tensor) {
    return dequantize_on(subject.runtime.plugins.base_for(subject.plugin.name()), tensor);
  };
}

std::vector<double> row_errors(std::span<const float> got, std::span<const float> wanted,
                               std::size_t width) {
  std::vector<double> errors;
  const double usual = std::inner_product(wanted.begin(), wanted.end(), wanted.begin(), 0.0) /
                       static_cast<double>(wanted.size()) * static_cast<double>(width);
  for (std::size_t row = 0; row < wanted.size() / width; ++row) {
    double error = 0;
    double size = 0;
    for (std::size_t i = row * width; i < (row + 1) * width; ++i) {
      error += std::pow(got[i] - wanted[i], 2);
      size += std::pow(wanted[i], 2);
    }
    errors.push_back(error == 0 ? 0 : std::sqrt(error / std::max(size, usual)));
  }
  return errors;
}

void require_close(std::span<const float> got, std::span<const float> wanted, std::size_t width,
                   double bound, const std::string& what) {
  require(got.size() == wanted.size(), what + ": the number of rows is wrong");
  const std::vector<double> errors = row_errors(got, wanted, width);
  for (std::size_t row = 0; row < errors.size(); ++row)
    require_within("error", errors[row], bound, fmt::format("{}, row {}", what, row));
}

}  // namespace reprise::check
