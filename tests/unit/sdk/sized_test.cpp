// The wrappers, called by a host or a plugin that knows shorter or longer structs than they do.
#include <sys/mman.h>
#include <unistd.h>

#include <reprise/backend.hpp>
#include <reprise/compressor.hpp>
#include <reprise/delegate.hpp>
#include <reprise/drafter.hpp>
#include <reprise/policy.hpp>
#include <reprise/tier.hpp>

#include "tests/support/catch.hpp"

namespace reprise::sdk {
namespace {

/// Gives copies of structs that end at a page which cannot be touched.
class Fence {
 public:
  explicit Fence(bool is_short) : is_short_(is_short) {}
  Fence(const Fence&) = delete;
  ~Fence() {
    for (const auto& [pages, unknown] : copies_) {
      CHECK(std::ranges::count(unknown, kUnknown) == std::ssize(unknown));
      munmap(pages, 2 * page_);
    }
  }

  /// The copy is cut to `least` bytes, or else has unknown fields after its own.
  template <class Struct>
  Struct* operator()(Struct value, std::size_t least) {
    value.size = is_short_ ? least : sizeof value + 64;
    auto* pages = static_cast<std::byte*>(
        mmap(nullptr, 2 * page_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0));
    REQUIRE(mprotect(pages + page_, page_, PROT_NONE) == 0);
    const std::span<std::byte> copy(pages + page_ - value.size, value.size);
    const std::size_t known = std::min(value.size, sizeof value);
    std::ranges::fill(copy, kUnknown);
    std::memcpy(copy.data(), &value, known);
    copies_.emplace_back(pages, copy.subspan(known));
    return reinterpret_cast<Struct*>(copy.data());
  }

  /// What a reader must see of a field that the short form lacks.
  template <class Value>
  Value unless_cut(Value value) const {
    return is_short_ ? Value{} : std::move(value);
  }

 private:
  static constexpr std::byte kUnknown{0xAB};

  bool is_short_;
  std::size_t page_ = sysconf(_SC_PAGESIZE);
  std::vector<std::pair<void*, std::span<std::byte>>> copies_;
};

template <class Base>
struct Named : Base {
  Manifest manifest() const override { return {"test", "1", ""}; }
};

template <class Table>
const Table& table_of(const Plugin& plugin, const char* id) {
  return *static_cast<const Table*>(plugin.find_interface(id));
}

struct RecordingModel : Model {
  const Traits& traits() const override { return own; }
  std::unique_ptr<Sequence> create() override { return nullptr; }
  void step(std::span<const Feed> given) override { feeds.assign(given.begin(), given.end()); }

  Traits own{true, "numerics", "device"};
  std::vector<Feed> feeds;
};

struct RecordingBackend : Named<Backend> {
  void accept(Host /*host*/, const Node& /*node*/) const override {}
  Footprint plan(Host /*host*/, const Graph& given, const Limits& bounds) const override {
    graph = given;
    limits = bounds;
    return {1, 2, 3, 4, 5, 6, 7, 8};
  }
  std::unique_ptr<Model> load(Host /*host*/, const Graph& /*graph*/,
                              const Limits& /*limits*/) const override {
    return nullptr;
  }
  Device device(Host /*host*/) const override { return {"card", 9}; }

  mutable Graph graph;
  mutable Limits limits{};
};

TEST_CASE("a backend keeps within the graph, the limits and the feeds that it is given") {
  Fence fence(GENERATE(true, false));
  const RecordingBackend backend;
  const auto& table = table_of<reprise_backend>(backend, REPRISE_BACKEND_INTERFACE);
  const reprise_node* node =
      fence(reprise_node{.op = "input", .width = 3, .name = "x"}, offsetof(reprise_node, name));
  const auto* graph = fence(reprise_graph{0, &node, 1, 100}, offsetof(reprise_graph, context));
  const auto* limits =
      fence(reprise_limits{0, 64, 8, 1, 256, 2}, offsetof(reprise_limits, state_slots));
  auto* footprint = fence(reprise_footprint{}, offsetof(reprise_footprint, host_bytes));
  checked(table.accepts, &table, nullptr, node);
  checked(table.plan, &table, nullptr, graph, limits, footprint);
  CHECK(backend.graph.nodes.at(0).width == 3);
  CHECK(backend.graph.nodes.at(0).name == fence.unless_cut(std::string("x")));
  CHECK(backend.limits.pool_tokens == 256);
  CHECK(backend.limits.state_slots == fence.unless_cut(2U));
  CHECK(footprint->state_bytes == 5);
  CHECK(read_sized(footprint).host_bytes == fence.unless_cut(6U));

  auto* device = fence(reprise_device{}, offsetof(reprise_device, unified));
  checked(table.device, &table, nullptr, device);
  CHECK(device->total_bytes == 9);

  RecordingModel model;
  auto* handle = reinterpret_cast<reprise_model*>(static_cast<Model*>(&model));
  auto* traits = fence(reprise_traits{}, offsetof(reprise_traits, device));
  table.traits(handle, traits);
  CHECK(traits->numerics == model.own.numerics);
  const std::int32_t token = 5;
  const reprise_feed* feed = fence(reprise_feed{0, nullptr, &token, 1, 0, nullptr, 1},
                                   offsetof(reprise_feed, draft_count));
  checked(table.step, handle, &feed, 1);
  CHECK(model.feeds.at(0).tokens[0] == 5);
  CHECK(model.feeds.at(0).draft_count == fence.unless_cut(1U));
}

struct EchoingOps : Ops {
  const Traits& traits() const override { return own; }
  void run(const reprise_op_call& call) override { *call.output = call.output_stride; }
  Traits own{true, "numerics", "device"};
};

struct EchoingDelegate : Named<Delegate> {
  Share plan(Host /*host*/, std::span<const Offer> offers) const override {
    return {{offers[0].most_rows + 1}, 9};
  }
  std::unique_ptr<Ops> load(Host /*host*/, std::span<const Offer> /*offers*/) const override {
    return std::make_unique<EchoingOps>();
  }
};

TEST_CASE("a delegate keeps within a backend's offers and calls") {
  Fence fence(GENERATE(true, false));
  const EchoingDelegate delegate;
  const auto& table = table_of<reprise_delegate>(delegate, REPRISE_DELEGATE_INTERFACE);
  const reprise_node* node = fence(reprise_node{.op = "input"}, offsetof(reprise_node, width));
  const reprise_offer* offer =
      fence(reprise_offer{0, node, nullptr, 4}, offsetof(reprise_offer, most_rows));
  std::uint32_t rows = 0;
  checked(table.plan, &table, nullptr, &offer, 1,
          fence(reprise_share{0, &rows}, offsetof(reprise_share, bytes)));
  CHECK(rows == fence.unless_cut(4U) + 1);

  reprise_ops* ops = nullptr;
  checked(table.load, &table, nullptr, &offer, 1, &ops,
          fence(reprise_traits{}, offsetof(reprise_traits, numerics)));
  float output = -1;
  checked(table.run, ops,
          fence(reprise_op_call{.output = &output, .output_stride = 3},
                offsetof(reprise_op_call, output_stride)));
  CHECK(output == fence.unless_cut(3.0F));
  table.unload(ops);
}

struct EchoingDrafting : Drafting {
  void describe(reprise_draft_traits& traits) const override {
    traits.max_depth = 2;
    traits.device = "card";
  }
  void plan(const reprise_limits& limits, reprise_draft_needs& needs) override {
    needs.fixed_bytes = limits.pool_tokens + 1;
    needs.export_state_bytes = 1;
  }
  void propose(std::span<reprise_proposal* const> proposals) override {
    proposals[0]->tokens[0] = 7;
    proposals[0]->count = 1;
  }
};

struct EchoingDrafter : Named<Drafter> {
  std::unique_ptr<Drafting> open(Host /*host*/) const override {
    return std::make_unique<EchoingDrafting>();
  }
};

TEST_CASE("a drafter keeps within its traits, its needs and its proposals") {
  Fence fence(GENERATE(true, false));
  const EchoingDrafter drafter;
  const auto& table = table_of<reprise_drafter>(drafter, REPRISE_DRAFTER_INTERFACE);
  reprise_drafting* drafting = nullptr;
  auto* traits = fence(reprise_draft_traits{}, offsetof(reprise_draft_traits, tap));
  checked(table.open, &table, nullptr, &drafting, traits);
  CHECK(traits->max_depth == 2);
  auto* needs = fence(reprise_draft_needs{}, offsetof(reprise_draft_needs, token_bytes));
  checked(table.plan, drafting,
          fence(reprise_limits{.pool_tokens = 8}, offsetof(reprise_limits, pool_tokens)), needs);
  CHECK(needs->fixed_bytes == fence.unless_cut(8U) + 1);
  std::int32_t token = 0;
  auto* proposal = fence(reprise_proposal{.tokens = &token}, offsetof(reprise_proposal, count));
  checked(table.propose, drafting, &proposal, 1);
  CHECK(token == 7);
  CHECK(read_sized(proposal).count == fence.unless_cut(1U));
  table.close(drafting);
}

struct EchoingEvictor : Evictor {
  void inserted(const reprise_cache_item& item) override { sum += item.key; }
  void removed(const reprise_cache_item& item) override { sum += item.key; }
  void ended(const reprise_turn_end& end) override { sum += end.last_page; }
  std::uint64_t victim(const reprise_shortage& shortage) override {
    return sum + shortage.incoming->key + shortage.capacity;
  }
  std::uint64_t sum = 0;
};

struct EchoingRules : Rules {
  double rank(const reprise_cache_item& item) const noexcept override { return item.last_used; }
  void choose(std::span<const reprise_place* const> places,
              std::span<std::uint8_t> wanted) const noexcept override {
    wanted[0] = places[0]->later_messages + 1;
  }
  bool admits(const reprise_policy_tier& tier,
              const reprise_cache_item& item) const noexcept override {
    return tier.in_memory + item.last_used > 0;
  }
  std::unique_ptr<Evictor> evictor(const reprise_policy_tier& /*tier*/) const override {
    return std::make_unique<EchoingEvictor>();
  }
};

struct EchoingPolicy : Named<CachePolicy> {
  std::unique_ptr<Rules> open(Host /*host*/) const override {
    return std::make_unique<EchoingRules>();
  }
};

TEST_CASE("a policy keeps within its items, places and tiers") {
  Fence fence(GENERATE(true, false));
  const EchoingPolicy policy;
  const auto& table = table_of<reprise_policy>(policy, REPRISE_POLICY_INTERFACE);
  reprise_rules* rules = nullptr;
  checked(table.open, &table, nullptr, &rules);
  const auto* item =
      fence(reprise_cache_item{.last_used = 5}, offsetof(reprise_cache_item, last_used));
  CHECK(table.rank(rules, item) == fence.unless_cut(5.0));
  const auto* tier =
      fence(reprise_policy_tier{.in_memory = 1}, offsetof(reprise_policy_tier, durable));
  CHECK(table.admits(rules, tier, item) == fence.unless_cut(1));
  const reprise_place* place =
      fence(reprise_place{.later_messages = 2}, offsetof(reprise_place, later_messages));
  std::uint8_t wanted = 0;
  table.choose(rules, &place, 1, &wanted);
  CHECK(wanted == fence.unless_cut(2) + 1);

  reprise_evictor* evictor = nullptr;
  checked(table.open_evictor, rules, tier, &evictor);
  item = fence(reprise_cache_item{.key = 1}, offsetof(reprise_cache_item, key));
  for (const auto event : {table.inserted, table.hit, table.evicted, table.removed})
    checked(event, evictor, item);
  checked(table.ended, evictor,
          fence(reprise_turn_end{.last_page = 10}, offsetof(reprise_turn_end, last_page)));
  std::uint64_t key = 0;
  checked(table.victim, evictor,
          fence(reprise_shortage{.incoming = item, .capacity = 100},
                offsetof(reprise_shortage, capacity)),
          &key);
  CHECK(key == fence.unless_cut(114U));
  table.close_evictor(evictor);
  table.close(rules);
}

struct EmptyBlobs : Blobs {
  explicit EmptyBlobs(std::uint64_t bytes) : capacity(bytes) {}
  TierTraits traits() override { return {capacity, true, true, true, "place", "fault"}; }
  void put(const BlobKey& /*key*/, Bytes /*head*/, Bytes /*body*/, double /*now*/) override {}
  void get(const BlobKey& /*key*/, BlobSink /*sink*/) override {}
  bool contains(const BlobKey& /*key*/) override { return false; }
  void remove(const BlobKey& /*key*/) override {}
  void list(BlobVisitor /*visit*/) override {}
  std::uint64_t capacity;
};

struct EchoingTier : Named<CacheTier> {
  std::unique_ptr<Blobs> open(Host /*host*/, const reprise_tier_needs& needs) const override {
    return std::make_unique<EmptyBlobs>(needs.memory_bytes + 1);
  }
};

TEST_CASE("a tier keeps within its needs and its traits") {
  Fence fence(GENERATE(true, false));
  const EchoingTier tier;
  const auto& table = table_of<reprise_tier>(tier, REPRISE_TIER_INTERFACE);
  reprise_blobs* blobs = nullptr;
  checked(table.open, &table, nullptr,
          fence(reprise_tier_needs{.memory_bytes = 8}, offsetof(reprise_tier_needs, memory_bytes)),
          &blobs);
  auto* traits = fence(reprise_tier_traits{}, offsetof(reprise_tier_traits, shared));
  table.traits(blobs, traits);
  CHECK(traits->capacity == fence.unless_cut(8U) + 1);
  table.close(blobs);
}

struct EchoingEditor : Editor {
  CompressorNeeds needs(bool /*crowded*/) override { return {1, 2, "card"}; }
  void start(std::uint32_t /*context*/) override {}
  std::uint32_t high_water(std::uint32_t /*settled*/) const noexcept override { return 0; }
  std::string compress(History history) override {
    const reprise_field& field = *history[0].fields[0];
    return std::string(text_of(field)) +
           std::to_string(history.partition() + field.cut_count + history[1].tokens);
  }
};

struct EchoingCompressor : Named<HistoryCompressor> {
  std::unique_ptr<Editor> open(Host /*host*/) const override {
    return std::make_unique<EchoingEditor>();
  }
};

TEST_CASE("a compressor keeps within a history and all that is below it") {
  Fence fence(GENERATE(true, false));
  const EchoingCompressor compressor;
  const auto& table = table_of<reprise_compressor>(compressor, REPRISE_COMPRESSOR_INTERFACE);
  reprise_editor* editor = nullptr;
  checked(table.open, &table, nullptr, &editor);
  auto* needs = fence(reprise_compressor_needs{}, offsetof(reprise_compressor_needs, device));
  checked(table.needs, editor, 0, needs);
  CHECK(needs->model_bytes == 2);

  const reprise_field* field =
      fence(reprise_field{.text = "text", .length = 4}, offsetof(reprise_field, cuts));
  const reprise_message* messages[] = {
      fence(reprise_message{.fields = &field, .field_count = 1}, sizeof(reprise_message)),
      fence(reprise_message{.tokens = 20}, offsetof(reprise_message, tokens))};
  const auto* history =
      fence(reprise_history{.messages = messages, .message_count = 2, .partition = 3},
            offsetof(reprise_history, partition));
  auto* epoch = fence(reprise_epoch{}, sizeof(reprise_epoch));
  checked(table.compress, editor, history, epoch);
  CHECK(epoch->method == "text" + std::to_string(fence.unless_cut(23)));
  table.close(editor);
}

TEST_CASE("a function that an older table lacks is unsupported") {
  Fence fence(true);
  const RecordingBackend backend;
  const auto* table = fence(table_of<reprise_backend>(backend, REPRISE_BACKEND_INTERFACE),
                            offsetof(reprise_backend, withhold));
  CHECK(REPRISE_HAS(table, reprise_backend, delegates));
  CHECK_FALSE(REPRISE_HAS(table, reprise_backend, withhold));
  CHECK_THROWS_WITH(checked(read_sized(table).withhold, nullptr, 0), ContainsSubstring("lacks"));
}

}  // namespace
}  // namespace reprise::sdk
