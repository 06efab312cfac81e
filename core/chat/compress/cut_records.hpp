// The cuts after each epoch, in memory and in the store. A record is whole in itself, and is filed
// under the messages that its epoch saw.
#pragma once

#include <chrono>
#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "core/chat/compress/cuts.hpp"
#include "core/engine/store/record_cache.hpp"
#include "core/engine/store/store.hpp"
#include "core/lib/base/key.hpp"

namespace reprise::compress {

/// It is part of every key too, so releases with different formats never meet each other's records.
inline constexpr int kCutsVersion = 1;

/// A place where a reply was, or is, asked for.
struct Step {
  std::size_t count = 0;  ///< Of the messages before it.
  Key key{};
};

/// In order; the last is the conversation's end. No key covers what clients change between turns:
/// the tools, a system message's text, reasoning, or the spelling of arguments.
std::vector<Step> steps_of(const Key& root, std::span<const Message> messages);

struct FiledCuts {
  Key key{};
  std::shared_ptr<const Cuts> cuts;
};

/// Any number of threads may use it at once.
class CutRecords {
 public:
  /// `store` may be null.
  CutRecords(Store* store, std::string model, std::size_t memory,
             std::optional<std::chrono::milliseconds> max_age);

  /// That of the latest step which has one; without cuts if none has. Sets `loss` if a later one is
  /// known to be lost. It waits for the tiers, unless the conversation's last turn was answered
  /// here.
  FiledCuts latest(std::span<const Step> steps, std::span<const Message> messages,
                   std::string& loss);
  /// Files a new record, or notes that an old one is in use and writes it again if it is gone.
  void keep(const FiledCuts& filed, const std::string& owner);
  /// Notes that `step` was answered with the cuts under `cuts`, which is all zeros for none.
  void note_answered(const Key& step, const Key& cuts);

 private:
  std::shared_ptr<const Cuts> fetch(const Step& step, std::span<const Message> messages,
                                    std::string& loss);

  Store* store_;
  std::string model_;
  store::RecordCache<Cuts> cache_;
  store::RecordCache<Key> answered_;
};

}  // namespace reprise::compress
