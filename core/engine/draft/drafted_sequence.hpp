#pragma once

#include <memory>
#include <reprise/error.hpp>
#include <string>
#include <utility>
#include <vector>

#include "core/engine/draft/open_drafter.hpp"

namespace reprise {

/// A model's sequence with the drafter's track of it.
class DraftedSequence : public Sequence, private DrafterState {
 public:
  /// An empty one. The drafter must outlive it.
  DraftedSequence(const OpenDrafter& drafter, std::unique_ptr<Sequence> own);

  std::unique_ptr<Sequence> fork(std::uint32_t length) const override;
  bool reserve(std::uint32_t count) override { return own_->reserve(count); }
  void truncate(std::uint32_t length) override;
  void keep(std::uint32_t count) override;
  void export_tokens(std::uint32_t first, std::uint32_t count,
                     std::span<std::byte> bytes) const override {
    own_->export_tokens(first, count, bytes);
  }
  void import_tokens(std::uint32_t count, std::span<const std::byte> bytes) override {
    own_->import_tokens(count, bytes);
  }
  void export_state(std::span<std::byte> bytes) const override { own_->export_state(bytes); }
  void import_state(std::span<const std::byte> bytes) override { own_->import_state(bytes); }
  DrafterState* drafter_state() override { return this; }

  Sequence& own() { return *own_; }
  reprise_track* track() const { return track_.get(); }
  /// The drafter keeps tracks, but could not start one for this.
  bool lost() const { return lost_; }
  /// The model has taken the feed. The drafter hears of its tentative tokens once they are kept.
  void follow(const Feed& feed);

  /// Replaces the track by one with a gap, and remembers why.
  void fail(const std::string& fault) const;
  std::string take_fault() { return std::exchange(fault_, {}); }

 private:
  bool export_drafter_state(std::uint32_t first, std::uint32_t count, std::span<std::byte> tokens,
                            std::span<std::byte> state) override;
  void import_drafter_tokens(std::uint32_t count, std::span<const std::byte> bytes) override;
  void import_drafter_recurrent(std::span<const std::byte> bytes) override;

  void append(std::span<const Token> tokens, std::span<const float> rows);
  void start_track() const;
  template <class Function, class... Arguments>
  bool call(Function function, Arguments... arguments) const;

  const OpenDrafter& drafter_;
  std::unique_ptr<Sequence> own_;
  std::uint32_t length_ = 0;  ///< Without the tentative tokens.
  std::vector<Token> tentative_;
  std::vector<float> tentative_rows_;

  // A fork may find the track broken.
  mutable std::unique_ptr<reprise_track, void (*)(reprise_track*)> track_;
  mutable bool lost_ = false;
  mutable std::string fault_;
};

}  // namespace reprise
