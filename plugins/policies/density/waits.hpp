// How long things wait for their next use, learnt from the waits that are watched.
//
// For each kind of wait it estimates the hazard: the rate at which a wait of a given age ends. That
// is the waits that ended at this age over the time that all spent at it, so those that have not
// ended, and may never, count too. Ages are in units of the wait's own usual length, and in bins
// that widen geometrically. With no evidence the hazard falls as 1/age, which orders as LRU does.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <reprise/item_queue.hpp>
#include <span>
#include <unordered_map>
#include <vector>

namespace reprise::density {

struct Wait {
  std::size_t kind = 0;
  double since = 0;
  double usual = 1;  ///< In seconds, above 0.
};

class Waits {
 public:
  /// Says for each kind how likely its waits are thought to end, before any has been watched.
  explicit Waits(std::span<const double> priors);

  /// Watches a wait from the time `from` on. It lets go of the oldest once there are many.
  void watch(std::uint64_t id, const Wait& wait, double from);
  /// Notes that the wait is over. Returns whether it was watched.
  bool end(std::uint64_t id, double now);

  /// Brings `density` up to date. It takes time in proportion to the waits that are watched.
  void learn(double now);
  /// Returns the uses to be expected for each second that the thing is kept, if it is kept until
  /// the age at which that is highest. This is a Gittins index.
  double density(const Wait& wait, double now) const;

 private:
  static constexpr std::size_t kBins = 48;
  using Bins = std::array<double, kBins>;

  struct Kind {
    double prior = 1;
    Bins ends{};
    Bins exposure{};
    Bins density{};
  };
  struct Watch {
    Wait wait;
    double counted = 0;  ///< Its exposure up to this bin has been added.
  };

  static double bin_of(const Wait& wait, double now);
  static void estimate(Kind& kind);
  void expose(Watch& watch, double now);
  void expose_all(double now);

  std::vector<Kind> kinds_;
  std::unordered_map<std::uint64_t, Watch> watches_;
  sdk::ItemQueue by_age_;
  unsigned unweighed_ = 0;  ///< So many have been watched since the evidence last faded.
};

}  // namespace reprise::density
