#include "core/lib/base/logits.hpp"

#include <algorithm>
#include <array>
#include <cmath>

namespace reprise {

void require_finite(std::span<const float> logits) {
  if (are_finite(logits)) return;
  throw NonFiniteLogits(
      "the model gave logits that are NaN or infinite; its weights may be damaged, so fetch or "
      "convert it again");
}

std::vector<Logprob> likeliest(std::span<const float> logits, std::size_t count) {
  count = std::min(count, logits.size());
  std::vector<Logprob> best;
  if (count == 0) return best;
  // Candidates pile up and are cut back now and then. After the first cuts few clear the bar.
  const auto cut = [&] {
    std::nth_element(best.begin(), best.begin() + count - 1, best.end(), kLikelier);
    best.resize(count);
    return best.back().value;
  };
  for (std::size_t id = 0; id < count; ++id) best.push_back({static_cast<Token>(id), logits[id]});
  float bar = cut();
  const auto clears = [&bar](float logit) { return logit > bar; };
  for (auto next = std::find_if(logits.begin() + count, logits.end(), clears); next != logits.end();
       next = std::find_if(next + 1, logits.end(), clears)) {
    best.push_back({static_cast<Token>(next - logits.begin()), *next});
    if (best.size() == 2 * count) bar = cut();
  }
  cut();
  return best;
}

ScoredToken score(std::span<const float> logits, Token chosen, std::size_t top, std::size_t known) {
  require_finite(logits);
  const float peak = maximum(logits);
  double total = 0;
  std::array<float, 256> weights{};
  for (std::size_t start = 0; start < logits.size(); start += weights.size()) {
    const std::size_t count = std::min(weights.size(), logits.size() - start);
    exponentiate(logits.subspan(start, count), peak, 1, weights);
    total += sum(std::span(weights).first(count));
  }
  const double normalizer = peak + std::log(total);

  ScoredToken scored{{chosen, static_cast<float>(logits[chosen] - normalizer)},
                     likeliest(logits.first(known), top)};
  std::ranges::sort(scored.top, kLikelier);
  for (Logprob& entry : scored.top) entry.value = static_cast<float>(entry.value - normalizer);
  return scored;
}

}  // namespace reprise
