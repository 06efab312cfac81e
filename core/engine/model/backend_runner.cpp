#include "core/engine/model/backend_runner.hpp"

#include <fmt/format.h>

#include <cstddef>
#include <reprise/kv_rows.hpp>
#include <tuple>
#include <vector>

#include "core/lib/base/error.hpp"

namespace reprise {
namespace {

constexpr auto data_or_null = [](const auto& values) {
  return values.empty() ? nullptr : values.data();
};

/// Like sdk::checked, but false when the pool is full.
template <class Function, class... Arguments>
bool found_room(Function function, Arguments... arguments) {
  try {
    sdk::checked(function, arguments...);
    return true;
  } catch (const sdk::Failure& failure) {
    if (failure.status() != REPRISE_FULL) throw;
    return false;
  }
}

bool can_withhold(const reprise_backend& table, reprise_model* model) {
  try {
    return found_room(sdk::read_sized(&table).withhold, model, 0);
  } catch (const sdk::Failure&) {
    return false;
  }
}

class BackendSequence : public Sequence {
 public:
  BackendSequence(const reprise_backend* table, reprise_sequence* handle)
      : table_(table), handle_(handle, table->release) {}

  reprise_sequence* handle() const { return handle_.get(); }

  std::unique_ptr<Sequence> fork(std::uint32_t length) const override {
    reprise_sequence* copy = nullptr;
    if (!found_room(table_->fork, handle(), length, &copy)) return nullptr;
    return std::make_unique<BackendSequence>(table_, copy);
  }
  bool reserve(std::uint32_t count) override {
    return found_room(table_->reserve, handle(), count);
  }
  void truncate(std::uint32_t length) override { sdk::checked(table_->truncate, handle(), length); }
  void accept_drafts(std::uint32_t count) override { sdk::checked(table_->keep, handle(), count); }

  void export_tokens(std::uint32_t first, std::uint32_t count,
                     std::span<std::byte> bytes) const override {
    sdk::checked(table_->export_tokens, handle(), first, count, bytes.data());
  }
  void import_tokens(std::uint32_t count, std::span<const std::byte> bytes) override {
    sdk::checked(table_->import_tokens, handle(), count, bytes.data());
  }
  void export_state(std::span<std::byte> bytes) const override {
    sdk::checked(table_->export_state, handle(), bytes.data());
  }
  void import_state(std::span<const std::byte> bytes) override {
    sdk::checked(table_->import_state, handle(), bytes.data());
  }

  bool reserve_window(std::uint32_t count) override {
    return found_room(table_->reserve_window, handle(), count);
  }
  void export_window(std::uint32_t first, std::uint32_t count,
                     std::span<std::byte> bytes) const override {
    sdk::checked(table_->export_window, handle(), first, count, bytes.data());
  }
  bool import_window(std::uint32_t first, std::uint32_t count,
                     std::span<const std::byte> bytes) override {
    return found_room(table_->import_window, handle(), first, count, bytes.data());
  }
  void drop_window(std::uint32_t first) override {
    sdk::checked(table_->drop_window, handle(), first);
  }

  void begin_export(const Export& wanted) const override {
    const auto begin = sdk::read_sized(table_).begin_export;
    if (begin == nullptr) return Sequence::begin_export(wanted);
    using Done = decltype(wanted.done);
    auto done = std::make_unique<Done>(wanted.done);
    const auto call = [](void* it, const char* fault) {
      (*std::unique_ptr<Done>(static_cast<Done*>(it)))(fault);
    };
    const reprise_export plain{sizeof plain,
                               wanted.first,
                               wanted.count,
                               data_or_null(wanted.tokens),
                               data_or_null(wanted.window),
                               data_or_null(wanted.state),
                               call,
                               done.get()};
    sdk::checked(begin, handle(), &plain);
    std::ignore = done.release();  // `call` deletes it, or has already.
  }
  void read_logits(std::uint32_t row, std::span<float> logits) const override {
    sdk::checked(sdk::read_sized(table_).read_logits, handle(), row, logits.data());
  }

 private:
  const reprise_backend* table_;
  std::unique_ptr<reprise_sequence, void (*)(reprise_sequence*)> handle_;
};

}  // namespace

std::string describe_builds(const PluginHandle<reprise_backend>& backend, const ModelGraph& graph) {
  std::string text;
  const auto add = [&](const std::string& name, const std::string& build_id) {
    if (build_id.empty()) return;
    text += fmt::format(", plugin {} with binary and options {}", name, build_id);
  };
  add(backend.name, backend.build_id);
  add(graph.family(), graph.family_build_id());
  const sdk::Attributes& attributes = graph.graph().attributes;
  if (const auto found = attributes.find(REPRISE_GRAPH_REVISION); found != attributes.end()) {
    const double revision = found->second.empty() ? 0 : found->second.front();
    if (revision != 0) text += fmt::format(", family {} in revision {}", graph.family(), revision);
  }
  return text;
}

reprise_footprint plan_on_backend(const PluginHandle<reprise_backend>& backend,
                                  const ModelGraph& graph, const reprise_limits& limits) {
  auto footprint = sdk::sized<reprise_footprint>();
  try {
    for (const reprise_node* node : std::span(graph.view()->nodes, graph.view()->node_count)) {
      sdk::checked(backend.table->accepts, backend.table, backend.host, node);
    }
    sdk::require_held(limits.kv, sdk::read_sized(backend.table).knows_layered_kv != 0);
    sdk::checked(backend.table->plan, backend.table, backend.host, graph.view(), &limits,
                 &footprint);
  } catch (const sdk::Failure& failure) {
    throw Error(
        fmt::format("backend {} cannot run this model: {}; set use.backend to another, or "
                    "use another model",
                    backend.name, failure.what()));
  }
  footprint.token_grain = std::max(footprint.token_grain, 1U);
  if (footprint.step_tokens == 0) footprint.step_tokens = kDefaultStepTokens;
  if (footprint.step_grain == 0) footprint.step_grain = kDefaultStepGrain;
  return footprint;
}

BackendRunner::BackendRunner(PluginHandle<reprise_backend> backend,
                             std::unique_ptr<const ModelGraph> graph, const reprise_limits& limits,
                             const reprise_footprint& footprint)
    : backend_(std::move(backend)),
      graph_(std::move(graph)),
      model_(nullptr, backend_.table->unload),
      loans_([this](std::uint64_t tokens) {
        return found_room(backend_.table->withhold, model_.get(), tokens);
      }),
      capacity_{graph_->vocabulary(),  limits.context,        limits.step_tokens,
                limits.step_outputs,   limits.pool_tokens,    footprint.token_grain,
                footprint.token_bytes, footprint.state_bytes, limits.state_slots,
                limits.draft_tokens} {
  reprise_model* model = nullptr;
  try {
    const auto progress = std::make_shared<ByteProgress>("loading weights", 0);
    for (const auto& [name, tensor] : graph_->tensors()) tensor.report_to(progress);
    sdk::checked(backend_.table->load, backend_.table, backend_.host, graph_->view(), &limits,
                 &model);
  } catch (const sdk::Failure& failure) {
    throw Error(
        fmt::format("backend {} failed to load the model: {}", backend_.name, failure.what()));
  }
  model_.reset(model);
  capacity_.step_grain = footprint.step_grain;
  capacity_.shortlist = footprint.shortlist;
  if (can_withhold(*backend_.table, model)) capacity_.loans = &loans_;
  auto traits = sdk::sized<reprise_traits>();
  traits.device = traits.numerics = "";
  backend_.table->traits(model, &traits);
  numerics_ = traits.numerics + describe_builds(backend_, *graph_);
  if (footprint.window > 0) {
    capacity_.window = footprint.window;
    capacity_.window_token_bytes = footprint.window_token_bytes;
    capacity_.window_tokens = limits.window_tokens;
    numerics_ += ", windows apart";  // Its pages are not those of a model that keeps every token.
  }
  description_ = fmt::format("{} ({}{})", backend_.name, traits.device,
                             traits.exact != 0 ? "" : "; not exact");
}

std::unique_ptr<Sequence> BackendRunner::create() {
  reprise_sequence* handle = nullptr;
  sdk::checked(backend_.table->create, model_.get(), &handle);
  return std::make_unique<BackendSequence>(backend_.table, handle);
}

void BackendRunner::step(std::span<const Feed> feeds) {
  struct Converted {
    reprise_feed feed{};
    float* tap = nullptr;
    std::vector<const float*> embeddings;
  };
  std::vector<Converted> converted(feeds.size());
  std::vector<const reprise_feed*> list;
  for (const Feed& feed : feeds) {
    auto& [plain, tap, embeddings] = converted[list.size()];
    tap = feed.tap.data();
    const std::size_t width =
        feed.embeddings.empty() ? 0 : feed.embeddings.size() / feed.tokens.size();
    for (std::size_t at = 0; at < feed.embeddings.size(); at += width)
      embeddings.push_back(&feed.embeddings[at]);
    plain = {.size = sizeof plain,
             .sequence = static_cast<const BackendSequence*>(feed.sequence)->handle(),
             .tokens = feed.tokens.data(),
             .token_count = static_cast<std::uint32_t>(feed.tokens.size()),
             .output_count = static_cast<std::uint32_t>(feed.logits.size() / capacity_.vocabulary),
             .logits = feed.logits.data(),
             .draft_count = feed.draft_count,
             .position_offset = feed.position_offset,
             .inputs = data_or_null(feed.inputs),
             .taps = feed.tap.empty() ? nullptr : &tap,
             .embeddings = data_or_null(embeddings),
             .positions = data_or_null(feed.positions),
             .lookahead = data_or_null(feed.lookahead)};
    list.push_back(&plain);
    if (feed.shortlists == nullptr) continue;
    const auto sized = [rows = std::size_t{plain.output_count}](auto& values, std::size_t each) {
      values.resize(rows * each);
      return values.data();
    };
    plain.listed_tokens = sized(feed.shortlists->tokens, capacity_.shortlist);
    plain.listed_logits = sized(feed.shortlists->logits, capacity_.shortlist);
    plain.listed_shares = sized(feed.shortlists->shares, 2);
    plain.temperature = feed.shortlists->temperature;
  }
  sdk::checked(backend_.table->step, model_.get(), list.data(), list.size());
}

}  // namespace reprise
