#include "core/chat/service/model_host.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <reprise/models.hpp>

#include "core/chat/service/model_files.hpp"
#include "core/engine/model/load_model.hpp"
#include "core/engine/model/weights_digest.hpp"
#include "core/lib/base/platform.hpp"
#include "core/lib/checkpoint/digest_memo.hpp"

namespace reprise {
namespace {
using sdk::read_sized;
using sdk::write_sized;

/// Those that live, the newest last.
std::vector<ModelHost*>& model_hosts() {
  static std::vector<ModelHost*> hosts;
  return hosts;
}

std::string or_empty(const char* text) { return text != nullptr ? text : ""; }

Key vocabulary_digest(const Tokenizer& tokenizer) {
  KeyBuilder key("vocabulary");
  for (Token token = 0; std::cmp_less(token, tokenizer.size()); ++token) {
    key.text(tokenizer.piece(token));
  }
  return key.finish();
}

}  // namespace

/// What stands behind a reprise_model_handle.
class ModelHost::Held {
 public:
  Held(ModelHost& host, std::string payer, const reprise_model_request& request)
      : host_(host), payer_(std::move(payer)) {
    PluginRegistry& plugins = host.runtime_.plugins;
    const Served& served = host.served_;
    const std::string source = or_empty(request.source);
    const std::string backend = or_empty(request.backend);
    backend_ = backend.empty() ? served.backend : plugins.backend(backend);
    const GraphChoice choice{or_empty(request.part), request.layers};
    const LocatedModel located =
        source.empty()
            ? served.located
            : locate_model({expand_home(source).string()}, plugins_judge(host.runtime_, choice));
    name_ = located.name;
    const Checkpoint checkpoint =
        choice.part == REPRISE_PART_MTP ? open_with_head(located) : open_checkpoint(located.path);
    graph_ = std::make_unique<ModelGraph>(checkpoint, plugins.family(checkpoint.architecture),
                                          host.runtime_.settings.model.weights, choice);
    weights_.emplace(*graph_);
    borrows_ = request.borrow != 0 && source.empty() && backend_.name == served.backend.name;
    const auto [device, host_bytes] = memory_of(backend_);
    if (backend_.name != served.backend.name) {
      driver_charge_ = host.ledger_->charge("driver of " + payer_, "", host_bytes);
    }
    if (device) {
      host.ledger_->add_device(*device);
      device_ = device->name;
    }

    tokenizer_ = source.empty() ? served.tokenizer : load_tokenizer(checkpoint, plugins);
    if (!source.empty()) {
      tokenizer_charge_ =
          host.ledger_->charge("tokenizer of " + payer_, "", tokenizer_->memory_bytes());
    }
    if (!host.served_vocabulary_) host.served_vocabulary_ = vocabulary_digest(*served.tokenizer);
    facts_ = {sizeof facts_, name_.c_str(), graph_->view(), device_.c_str(),
              static_cast<std::uint32_t>(tokenizer_->size())};
    std::ranges::copy(source.empty() ? *host.served_vocabulary_ : vocabulary_digest(*tokenizer_),
                      facts_.vocabulary);
    std::ranges::copy(*host.served_vocabulary_, facts_.served_vocabulary);
    served_kv_ = chosen_kv(host.runtime_);
    facts_.served_kv = served_kv_.table;
  }
  Held(const Held&) = delete;
  Held& operator=(const Held&) = delete;
  ~Held() {
    unload();
    const std::lock_guard lock(main_calls());
    graph_.reset();
  }

  const reprise_model_facts& facts() const { return facts_; }
  const Tokenizer& tokenizer() const { return *tokenizer_; }

  reprise_footprint plan(const reprise_limits& limits) const {
    const std::lock_guard lock(main_calls());
    return plan_on_backend(backend_, *graph_, with_lender(limits));
  }

  const Key& digest() {
    if (!digest_) {
      const Key weights = weights_->finish(default_digest_memo());
      digest_ = KeyBuilder("held model")
                    .key(weights)
                    .text(backend_.name + describe_builds(backend_, *graph_))
                    .finish();
    }
    return *digest_;
  }

  reprise_loaded_model load(const reprise_limits& limits) {
    if (model_ != nullptr) throw Error(name_ + " is loaded already; unload it first");
    if (borrows_ && host_.lender_ == nullptr) {
      throw Error("a part that borrows the served model's tensors is loaded after that model");
    }
    KeyBuilder key("loaded model");
    key.key(digest());
    const reprise_footprint footprint = plan(limits);
    Ledger::Charge charge = charged(device_, sdk::total_bytes(footprint, limits));
    const reprise_footprint on_host{.weight_bytes = footprint.host_bytes,
                                    .token_bytes = footprint.host_token_bytes,
                                    .state_bytes = footprint.host_state_bytes};
    Ledger::Charge host_charge = charged("", sdk::total_bytes(on_host, limits));
    const reprise_limits whole = with_lender(limits);
    const std::lock_guard lock(main_calls());
    reprise_model* model = nullptr;
    sdk::checked(backend_.table->load, backend_.table, backend_.host, graph_->view(), &whole,
                 &model);
    model_ = model;
    charge_ = std::move(charge);
    host_charge_ = std::move(host_charge);

    auto traits = sdk::sized<reprise_traits>();
    traits.device = traits.numerics = "";
    backend_.table->traits(model_, &traits);
    key.text(traits.numerics);
    if (const reprise_kv_quantizer* kv = limits.kv) {
      key.text(kv->layout).number(kv->revision).number(kv->rotate);
      if (kv == served_kv_.table && !served_kv_.build_id.empty()) key.text(served_kv_.build_id);
    }
    reprise_loaded_model loaded{sizeof loaded, backend_.table, backend_.host, model_};
    std::ranges::copy(key.finish(), loaded.digest);
    return loaded;
  }

  void unload() {
    if (model_ == nullptr) return;
    const std::lock_guard lock(main_calls());
    backend_.table->unload(std::exchange(model_, nullptr));
    charge_.reset();
    host_charge_.reset();
  }

 private:
  reprise_limits with_lender(reprise_limits limits) const {
    limits.lender_graph = borrows_ ? host_.lender_graph_ : nullptr;
    limits.lender = borrows_ ? host_.lender_ : nullptr;
    return limits;
  }

  Ledger::Charge charged(const std::string& device, std::uint64_t bytes) const {
    try {
      return host_.ledger_->charge(payer_, device, bytes);
    } catch (const OverLimit& refusal) {
      throw sdk::Failure(fmt::format("cannot load {}: {}", name_, refusal.what()), REPRISE_FULL);
    }
  }

  ModelHost& host_;
  std::string payer_;
  std::string name_;
  std::string device_;
  PluginHandle<reprise_backend> backend_;
  PluginHandle<reprise_kv_quantizer> served_kv_;
  std::unique_ptr<ModelGraph> graph_;
  std::optional<WeightsDigest> weights_;
  std::optional<Key> digest_;
  bool borrows_ = false;
  Ledger::Charge driver_charge_;
  Ledger::Charge tokenizer_charge_;
  std::shared_ptr<const Tokenizer> tokenizer_;
  reprise_model_facts facts_{};
  Ledger::Charge charge_;
  Ledger::Charge host_charge_;  ///< For the part of a model on a device that stays on the CPU.
  reprise_model* model_ = nullptr;
};

struct ModelHost::Calls {
  using Handle = reprise_model_handle;
  static Held& held(Handle* handle) { return *reinterpret_cast<Held*>(handle); }
  static const Held& held(const Handle* handle) { return *reinterpret_cast<const Held*>(handle); }

  static reprise_status open(const reprise_models* /*models*/, const reprise_host* host,
                             const reprise_model_request* request, Handle** handle,
                             reprise_error* error) {
    return sdk::guarded(error, [&] {
      *handle = reinterpret_cast<Handle*>(
          new Held(*model_hosts().back(), LoadedPlugin::of(host).name(), read_sized(request)));
    });
  }
  static void close(Handle* handle) { delete &held(handle); }
  static void facts(const Handle* handle, reprise_model_facts* facts) {
    write_sized(held(handle).facts(), facts);
  }
  static reprise_status plan(Handle* handle, const reprise_limits* limits,
                             reprise_footprint* footprint, reprise_error* error) {
    return sdk::guarded(error,
                        [&] { write_sized(held(handle).plan(read_sized(limits)), footprint); });
  }
  static reprise_status digest(Handle* handle, std::uint8_t* digest, reprise_error* error) {
    return sdk::guarded(error, [&] { std::ranges::copy(held(handle).digest(), digest); });
  }
  static reprise_status tokenize(const Handle* handle, const char* text, std::size_t length,
                                 std::int32_t* tokens, std::size_t capacity, std::size_t* count,
                                 reprise_error* error) {
    return sdk::guarded(error, [&] {
      const std::vector<Token> all =
          held(handle).tokenizer().encode({{text, length}, {{0, length}}});
      std::copy_n(all.begin(), std::min(all.size(), capacity), tokens);
      *count = all.size();
    });
  }
  static const char* piece(const Handle* handle, std::int32_t token, std::size_t* length) {
    const std::string_view bytes = held(handle).tokenizer().piece(token);
    *length = bytes.size();
    return bytes.data();
  }
  static reprise_status load(Handle* handle, const reprise_limits* limits,
                             reprise_loaded_model* loaded, reprise_error* error) {
    return sdk::guarded(error, [&] { write_sized(held(handle).load(read_sized(limits)), loaded); });
  }
  static void unload(Handle* handle) { held(handle).unload(); }
};

ModelHost::ModelHost(Runtime& runtime, std::shared_ptr<Ledger> ledger, Served served)
    : runtime_(runtime),
      plugins_(runtime.plugins.all()),
      ledger_(std::move(ledger)),
      served_(std::move(served)) {
  static constexpr reprise_models kTable{sizeof kTable, nullptr,     Calls::open,   Calls::close,
                                         Calls::facts,  Calls::plan, Calls::digest, Calls::tokenize,
                                         Calls::piece,  Calls::load, Calls::unload};
  model_hosts().push_back(this);
  for (LoadedPlugin* plugin : plugins_) plugin->offer(&kTable);
}

ModelHost::~ModelHost() {
  std::erase(model_hosts(), this);
  for (LoadedPlugin* plugin : plugins_) {
    const auto has_it = [plugin](const ModelHost* it) {
      return std::ranges::count(it->plugins_, plugin) > 0;
    };
    if (std::ranges::none_of(model_hosts(), has_it)) plugin->offer(nullptr);
  }
}

std::recursive_mutex& ModelHost::main_calls() {
  static std::recursive_mutex mutex;
  return mutex;
}

void ModelHost::lend(const reprise_graph* graph, const reprise_model* model) {
  lender_graph_ = graph;
  lender_ = model;
}

}  // namespace reprise
