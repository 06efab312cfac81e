#include "waits.hpp"

#include <algorithm>
#include <cmath>

namespace reprise::density {
namespace {

/// Bin b starts at the age kUnit * (2^(b/2) - 1), so they reach from a tenth of a usual wait to
/// millions.
constexpr double kUnit = 0.25;
constexpr double kBinsPerDoubling = 2;
/// Without evidence, this share of waits ends in each bin: a quarter as the age doubles.
constexpr double kPriorHazard = 0.15;
/// The prior counts as so many waits.
constexpr double kPriorWeight = 5;
/// From here, at four times the usual wait, a low hazard is taken to last into the next bin, down
/// to a share of the prior. Else ages that nothing has reached would seem better than hopeless
/// ones.
constexpr std::size_t kTailBin = 8;
constexpr double kLeastShare = 0.1;
/// Evidence counts for the bins this near too, halved at each step.
constexpr std::size_t kBlur = 2;
/// Evidence fades over so many later waits, and no more are watched at once.
constexpr std::size_t kMemory = 1024;

double age_at(double bin) { return kUnit * (std::exp2(bin / kBinsPerDoubling) - 1); }

double bins_in(const Wait& wait, double now) {
  return kBinsPerDoubling * std::log2(1 + std::max(now - wait.since, 0.0) / (kUnit * wait.usual));
}

template <class Bins>
double blurred(const Bins& bins, std::size_t centre) {
  double sum = bins[centre];
  for (std::size_t step = 1; step <= kBlur; ++step) {
    const double before = centre >= step ? bins[centre - step] : 0;
    const double after = centre + step < bins.size() ? bins[centre + step] : 0;
    sum += (before + after) / (1U << step);
  }
  return sum;
}

}  // namespace

Waits::Waits(std::span<const double> priors) {
  for (const double prior : priors) estimate(kinds_.emplace_back(Kind{prior}));
}

double Waits::bin_of(const Wait& wait, double now) {
  return std::min(bins_in(wait, now), kBins - 1.0);
}

void Waits::watch(std::uint64_t id, const Wait& wait, double from) {
  watches_[id] = {wait, bin_of(wait, from)};
  by_age_.push(id, 0);
  if (++unweighed_ >= kMemory / 16) expose_all(from);
  if (by_age_.size() <= kMemory) return;
  watches_.erase(by_age_.front());
  by_age_.erase(by_age_.front());
}

bool Waits::end(std::uint64_t id, double now) {
  auto watch = watches_.extract(id);
  if (!watch) return false;
  by_age_.erase(id);
  expose(watch.mapped(), now);
  ++kinds_[watch.mapped().wait.kind].ends[static_cast<std::size_t>(watch.mapped().counted)];
  return true;
}

void Waits::expose(Watch& watch, double now) {
  Bins& exposure = kinds_[watch.wait.kind].exposure;
  for (const double reached = bin_of(watch.wait, now); watch.counted < reached;) {
    const auto bin = static_cast<std::size_t>(watch.counted);
    const double next = std::min(reached, static_cast<double>(bin + 1));
    exposure[bin] += next - watch.counted;
    watch.counted = next;
  }
}

void Waits::expose_all(double now) {
  const double fading = std::exp(-static_cast<double>(unweighed_) / kMemory);
  unweighed_ = 0;
  for (Kind& kind : kinds_) {
    for (double& ends : kind.ends) ends *= fading;
    for (double& exposure : kind.exposure) exposure *= fading;
  }
  for (auto& [id, watch] : watches_) expose(watch, now);
}

void Waits::learn(double now) {
  expose_all(now);
  for (Kind& kind : kinds_) estimate(kind);
}

void Waits::estimate(Kind& kind) {
  Bins ending{};  // Of the waits that reach a bin, the share that ends there,
  Bins stay{};    // and the time that they spend there.
  const double first_prior = kind.prior * kPriorHazard;
  double prior = first_prior;
  for (std::size_t bin = 0; bin < kBins; ++bin) {
    const double hazard = (blurred(kind.ends, bin) + kPriorWeight * prior) /
                          (blurred(kind.exposure, bin) + kPriorWeight);
    const auto start = static_cast<double>(bin);
    ending[bin] = -std::expm1(-hazard);
    stay[bin] = (age_at(start + 1) - age_at(start)) * ending[bin] / hazard;
    if (bin >= kTailBin) prior = std::clamp(hazard, kLeastShare * first_prior, first_prior);
  }
  for (std::size_t first = 0; first < kBins; ++first) {
    double waiting = 1, uses = 0, time = 0, best = 0;
    for (std::size_t bin = first; bin < kBins; ++bin) {
      uses += waiting * ending[bin];
      time += waiting * stay[bin];
      waiting *= 1 - ending[bin];
      if (uses > best * time) best = uses / time;
    }
    kind.density[first] = best;
  }
}

double Waits::density(const Wait& wait, double now) const {
  const Bins& density = kinds_[wait.kind].density;
  const double place = bins_in(wait, now);
  if (place >= kBins - 1) return density.back() * age_at(kBins - 1) / (now - wait.since);
  const auto bin = static_cast<std::size_t>(place);
  return std::lerp(density[bin], density[bin + 1], place - static_cast<double>(bin)) / wait.usual;
}

}  // namespace reprise::density
