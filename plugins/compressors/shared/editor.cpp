#include "editor.hpp"

#include <algorithm>

#include "attention_scorer.hpp"
#include "epoch.hpp"
#include "shortener.hpp"

namespace reprise::compressors {
namespace {

class EpochEditor : public sdk::Editor {
 public:
  EpochEditor(sdk::Host host, const Settings& settings) : settings_(settings) {
    if (settings.uses_model) attention_ = std::make_unique<AttentionScores>(host, settings.model);
  }

  sdk::CompressorNeeds needs(bool crowded) override {
    return attention_ ? attention_->needs(crowded) : sdk::CompressorNeeds{};
  }

  void start(std::uint32_t context) override {
    marks_ = marks_in(settings_, context);
    if (attention_) attention_->start();
  }

  /// After an epoch that ended near the mark, the next must not come with the very next turn.
  std::uint32_t high_water(std::uint32_t settled) const noexcept override {
    const std::int64_t pause = std::min((marks_.high - marks_.low) / 2, marks_.oversized);
    return std::clamp(settled + pause, marks_.high, marks_.ceiling);
  }

  std::string compress(sdk::History history) override {
    if (attention_) {
      AttentionScorer scorer(*attention_, history);
      return run_epoch(history, settings_, marks_, scorer);
    }
    NameScorer scorer;
    return run_epoch(history, settings_, marks_, scorer);
  }

  /// Most conversations end long before an epoch, so it waits until one has passed the low mark.
  void prepare(sdk::History history) override {
    if (!attention_ || settings_.scope == Scope::oversized ||
        settings_.model.residency == Residency::request || history.tokens() <= marks_.low) {
      return;
    }
    AttentionScorer scorer(*attention_, history);
    for (std::size_t index = end_of_opening(history); index < history.size(); ++index) {
      if (!is_open(history[index])) continue;
      for (const reprise_field* field : fields_of(history[index])) {
        if (field->cut_count > 0 || field->length < settings_.shortest) continue;
        if (history.interrupted()) return;
        scorer.score_ahead(sdk::text_of(*field));
      }
    }
  }

 private:
  Settings settings_;
  Marks marks_;
  std::unique_ptr<AttentionScores> attention_;  ///< Null for the scorer that needs no model.
};

}  // namespace

std::unique_ptr<sdk::Editor> open_editor(sdk::Host host, const Settings& settings) {
  return std::make_unique<EpochEditor>(host, settings);
}

}  // namespace reprise::compressors
