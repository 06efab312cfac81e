// A tier may hold a user's cache, so the rules touch only keys of their own, and remove those.
// Their blobs are sound ones, since a server that shares the tier would delete any other.
#include <reprise/tier.h>

#include <cmath>
#include <random>

#include "core/cli/check/rules.hpp"
#include "core/engine/cache/page_chain.hpp"
#include "core/engine/model/load_model.hpp"
#include "core/engine/store/blob.hpp"
#include "core/engine/store/open.hpp"

namespace reprise::check {
namespace {

using Bytes = std::vector<std::byte>;

Bytes pattern(std::size_t size, unsigned seed) {
  std::minstd_rand random(seed + 1);
  Bytes bytes(size);
  for (std::byte& byte : bytes) byte = static_cast<std::byte>(random() >> 8);
  return bytes;
}

class Visit {
 public:
  explicit Visit(const Subject& subject) : subject_(subject) {
    subject.handle<reprise_tier>(REPRISE_TIER_INTERFACE);
    std::random_device entropy;
    for (Key& key : keys)
      key = KeyBuilder("reprise.check").number(entropy()).number(entropy()).finish();
    reopen();
    if (const std::string fault = tier->traits().fault; !fault.empty()) throw Error(fault);
  }
  Visit(const Visit&) = delete;
  ~Visit() {
    try {
      for (const Key& key : keys) {
        if (tier) tier->remove(key);
      }
    } catch (const std::exception&) {
      return;  // The rule on removal reports it.
    }
  }

  void reopen() {
    tier.reset();
    tier = open_tier(subject_.runtime.plugins, subject_.plugin.name());
  }
  void put(std::size_t index, const Bytes& content, double time = seconds_since_1970()) const {
    const Payload payload{{content.data(), [](const std::byte*) {}}, content.size()};
    store::write_blob(
        *tier, {{.key = keys[index], .kind = BlobInfo::Kind::record, .model = "check"}, payload},
        time);
  }
  std::optional<Bytes> get(std::size_t index) const {
    const store::Reading reading = store::read_blob(*tier, keys[index]);
    if (reading.state == store::Reading::State::absent) return {};
    require(reading.state == store::Reading::State::sound,
            "a blob came back damaged: " + std::string(reading.damage));
    return Bytes(reading.blob.payload.bytes().begin(), reading.blob.payload.bytes().end());
  }
  std::optional<Tier::Listed> listed(std::size_t index) const {
    for (const Tier::Listed& blob : tier->list()) {
      if (blob.key == keys[index]) return blob;
    }
    return {};
  }

  std::unique_ptr<Tier> tier;
  std::array<Key, 3> keys{};

 private:
  const Subject& subject_;
};

void gives_back(Visit& it) {
  require(!it.get(0), "it gave a blob that was never put");
  for (const std::size_t size : {3 << 20, 0, 5000}) {
    it.put(0, pattern(size, size));
    require(it.get(0) == pattern(size, size),
            "a blob of " + std::to_string(size) +
                " bytes, put in place of the last, came back otherwise");
  }
  const auto start = it.tier->get(it.keys[0], 100);
  require(start && start->bytes.size == 100 && start->whole == store::kBlobHeaderBytes + 5000,
          "with a limit, it did not give the start and the whole size");
  it.put(2, pattern(70, 1));
  const std::vector<store::Reading> all = store::read_blobs(*it.tier, it.keys, 100);
  require(std::ranges::equal(all[0].blob.payload.bytes(), pattern(5000, 5000)) &&
              all[1].state == store::Reading::State::absent &&
              std::ranges::equal(all[2].blob.payload.bytes(), pattern(70, 1)),
          "`get_each` does not give what `get` does");
}

void finds_and_removes(Visit& it) {
  it.put(0, pattern(400, 0));
  it.put(2, pattern(500, 0));
  require(it.tier->contains(it.keys) == std::vector{true, false, true}, "`contains` is wrong");
  require(it.listed(2) && it.listed(2)->bytes == store::kBlobHeaderBytes + 500 && !it.listed(1),
          "`list` is wrong");
  it.tier->remove(it.keys[1]);
  it.tier->remove(it.keys[2]);
  it.tier->touch(it.keys, seconds_since_1970());
  require(
      it.tier->contains(it.keys) == std::vector{true, false, false} && !it.get(2) && !it.listed(2),
      "after `remove` and `touch`, the wrong blobs are there");
}

void keeps_times(Visit& it) {
  if (const auto traits = it.tier->traits(); !traits.durable && !traits.shared) {
    throw Skipped("it is neither durable nor shared");
  }
  const double now = seconds_since_1970();
  const auto last_use = [&] { return it.listed(0).value_or(Tier::Listed{}).last_used; };
  it.put(0, pattern(400, 0), now - 5000);
  require(std::abs(last_use() - (now - 5000)) < 5, "`list` does not give the time of `put`");
  it.tier->touch({it.keys.data(), 1}, now - 100);
  require(std::abs(last_use() - (now - 100)) < 5, "`list` does not give the time of `touch`");
}

void outlives_closing(Visit& it) {
  if (!it.tier->traits().durable) throw Skipped("it is not durable");
  it.put(0, pattern(400, 0));
  it.reopen();
  require(it.get(0) == pattern(400, 0), "the blob is gone");
}

void never_tears(Visit& it) {
  const Bytes versions[] = {pattern(200'000, 1), pattern(300'000, 2)};
  it.put(0, versions[0]);
  on_threads([&](unsigned thread) {
    for (int i = 0; i < 100; ++i) {
      if (thread < 2) it.put(0, versions[thread]);
      const auto read = it.get(0);
      require(read == versions[0] || read == versions[1], "a reader got neither blob");
    }
  });
}

/// The tier is not given to the served model, which would evict and prune what it holds.
void holds_the_models_blobs(const Subject& subject) {
  const Checkpoint checkpoint = subject.checkpoint();
  Runtime& runtime = subject.runtime;
  const MemoryNeeds needs =
      ModelLoader(runtime, runtime.plugins.backend(runtime.settings.backend), checkpoint).needs();
  Visit it(subject);
  const std::uint64_t sizes[] = {cache::kPageTokens * needs.token_bytes, needs.token_bytes,
                                 needs.point_bytes};
  for (unsigned i = 0; i < 3; ++i) it.put(i, pattern(sizes[i], i));
  for (unsigned i = 0; i < 3; ++i) {
    require(it.get(i) == pattern(sizes[i], i),
            "a blob of " + std::to_string(sizes[i]) + " bytes came back otherwise");
  }
  subject.remark = "the largest has " + std::to_string(std::ranges::max(sizes)) + " bytes";
}

}  // namespace

Rules tier_rules(const Subject& subject) {
  const auto with_tier = [&](void (*rule)(Visit&)) {
    return [&subject, rule] {
      Visit visit(subject);
      rule(visit);
    };
  };
  return {
      {"`get` gives what `put` stored", with_tier(gives_back)},
      {"`contains`, `list` and `remove` agree", with_tier(finds_and_removes)},
      {"it keeps the time of last use", with_tier(keeps_times)},
      {"a durable blob outlives `close`", with_tier(outlives_closing)},
      {"a reader gets the old blob or the new, never a part", with_tier(never_tears)},
      {"it holds the model's pages and resume points", [&] { holds_the_models_blobs(subject); }},
  };
}

}  // namespace reprise::check
