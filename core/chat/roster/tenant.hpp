// One configured model of a server whose models come and go.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "core/chat/roster/roster.hpp"
#include "core/chat/service/load.hpp"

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
  /// The devices that it would use, with their limits.
  std::vector<Device> devices() const;
  /// The largest blob that it gives a tier.
  std::uint64_t blob_bytes() const;

  /// Tells it what the server gives. The share is the room of all models together.
  void set_tenancy(Tenancy tenancy) { tenancy_ = std::move(tenancy); }
  /// Its need at each context that it may have, the shortest first. Throws Error if none fits.
  std::vector<Room> needs();
  /// Takes the context at that index.
  void choose_context(std::size_t index);
  /// The context that it would have with no other model beside it.
  std::uint32_t context_alone() const { return contexts_.back(); }
  /// What one conversation of its context takes in a tier.
  std::uint64_t stored_bytes() const { return stored_bytes_; }

  ModelCard card() const override { return card_; }
  ModelSize size() const override { return size_; }
  void prepare() override;
  std::shared_ptr<LoadedModel> load(const Room& share) override;

 private:
  bool embeds() const { return card_.kind == ModelKind::embedding; }
  void survey_embedder();
  MemoryNeeds needs_within(const Room& share) const;
  std::optional<Room> need_at(std::uint32_t context) const;

  Runtime runtime_;
  ModelCard card_;
  std::optional<LocatedModel> located_;
  std::string unavailable_;  ///< Why it was not found at the start.
  ServiceSurvey survey_;
  Room embedder_need_;  ///< A model of embeddings has one size, and of the survey only the devices.
  bool is_sized_ = false;
  Tenancy tenancy_;
  std::vector<std::uint32_t> contexts_;
  ModelSize size_;
  std::uint64_t stored_bytes_ = 0;
};

}  // namespace reprise
