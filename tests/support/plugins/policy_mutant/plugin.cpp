// A FIFO policy with the fault that its option names. It can also write down all that it hears.
#include <fstream>
#include <reprise/item_queue.hpp>
#include <reprise/policy.hpp>
#include <string>
#include <utility>

namespace {
using namespace reprise::sdk;

class Fifo : public Evictor {
 public:
  Fifo(std::string fault, const std::string& diary)
      : fault_(std::move(fault)), diary_(diary, std::ios::app) {}
  ~Fifo() override {
    while (!queue_.empty()) queue_.erase(queue_.front());
  }

 private:
  void inserted(const reprise_cache_item& item) override {
    note("inserted", item);
    const bool is_found = (item.flags & REPRISE_ITEM_FOUND) != 0;
    if (fault_ == "needs parents" && is_found && item.parent != 0 && !queue_.contains(item.parent))
      throw Failure("no parent");
    if (fault_ == "needs a conversation" && item.conversation == 0) throw Failure("whose?");
    if (fault_ == "knows all kinds" && item.kind > REPRISE_ITEM_RECORD) throw Failure("what kind?");
    queue_.push(fault_ == "short keys" ? item.key & UINT32_MAX : item.key, item.bytes);
  }
  void hit(const reprise_cache_item& item) override { note("hit", item); }
  void evicted(const reprise_cache_item& item) override {
    if (fault_ != "ignores evictions") queue_.erase(item.key);
  }
  void removed(const reprise_cache_item& item) override {
    if (fault_ != "ignores removals") queue_.erase(item.key);
  }
  void ended(const reprise_turn_end& end) override {
    if (fault_ == "knows all endings" && end.ending > REPRISE_ENDED_FAILED) throw Failure("how?");
    diary_ << "ended " << end.conversation << ' ' << end.turn << ' ' << end.owner << ' '
           << end.last_page << ' ' << end.ending << '\n'
           << std::flush;
  }
  std::uint64_t victim(const reprise_shortage& shortage) override {
    if (fault_ == "needs an incoming item" && shortage.incoming == nullptr)
      throw Failure("for what?");
    return queue_.front();
  }

  void note(const char* event, const reprise_cache_item& item) {
    diary_ << event << ' ' << item.conversation << ' ' << item.turn << ' ' << item.owner << ' '
           << item.key << ' ' << item.kind << '\n'
           << std::flush;
  }

  static ItemQueue& shared() {
    thread_local ItemQueue queue;
    return queue;
  }

  const std::string fault_;
  std::ofstream diary_;
  ItemQueue own_;
  ItemQueue& queue_ = fault_ == "shared state" ? shared() : own_;
};

class MutantRules : public Rules {
 public:
  explicit MutantRules(Host host) : fault_(host.option("fault")), diary_(host.option("diary")) {}

  bool admits(const reprise_policy_tier& /*tier*/,
              const reprise_cache_item& item) const noexcept override {
    return fault_ != "only large items" || item.bytes > (1 << 20);
  }
  std::unique_ptr<Evictor> evictor(const reprise_policy_tier& /*tier*/) const override {
    return std::make_unique<Fifo>(fault_, diary_);
  }

 private:
  std::string fault_;
  std::string diary_;
};

class Mutant : public CachePolicy {
  Manifest manifest() const override {
    return {"policy_mutant",
            "1.0",
            "A policy with a fault",
            {{"fault", REPRISE_OPTION_STRING, "", "Which"},
             {"diary", REPRISE_OPTION_STRING, "", "A file"}}};
  }
  std::unique_ptr<Rules> open(Host host) const override {
    return std::make_unique<MutantRules>(host);
  }
};

}  // namespace

REPRISE_PLUGIN(Mutant)
