// One configured model of a server whose models come and go.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "core/chat/roster/survey.hpp"

namespace reprise {

/// It is found, surveyed and given a context at the start, in that order, and keeps that context.
/// If it failed then, or fails to load, it is surveyed again when it is next wanted. For the main
/// thread.
class Tenant final : public ModelSource {
 public:
  /// `runtime` has one model.
  explicit Tenant(Runtime runtime);

  Runtime& runtime() { return runtime_; }

  /// Finds or downloads it. Throws Error.
  void locate();
  /// Reads what it would take, with the plugins that are in use so far. Throws Error.
  void survey();
  /// As in Survey; none and 0 without one.
  std::vector<Device> devices() const {
    return survey_ ? survey_->devices() : std::vector<Device>();
  }
  std::uint64_t blob_bytes() const { return survey_ ? survey_->blob_bytes() : 0; }

  /// Tells it what the server gives. The share is the room of all models together.
  void set_tenancy(Tenancy tenancy) { tenancy_ = std::move(tenancy); }
  /// Its need at each context that it may have, the shortest first. Throws Error if none fits.
  std::vector<Room> needs();
  /// Takes the context at that index.
  void choose_context(std::size_t index);
  /// The context that it would have with no other model beside it.
  std::uint32_t context_alone() const { return offers_.back().context; }
  /// What one conversation of its context takes in a tier.
  std::uint64_t stored_bytes() const { return fit_.stored_bytes; }

  ModelCard card() const override { return card_; }
  ModelSize size() const override { return fit_.size; }
  void prepare() override;
  std::shared_ptr<LoadedModel> load(const Room& share) override;

 private:
  const LocatedModel& located() const;

  Runtime runtime_;
  ModelCard card_;
  std::optional<LocatedModel> located_;
  std::string unavailable_;  ///< Why it was not found at the start.
  std::unique_ptr<Survey> survey_;
  Tenancy tenancy_;
  std::vector<Survey::Offer> offers_;
  Survey::Fit fit_;
  bool is_sized_ = false;
};

}  // namespace reprise
