// Takes a loaded model through what a server asks of it, and measures how far each row of results
// is from the oracle's.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <vector>

#include "core/cli/report/oracle.hpp"
#include "core/engine/model/runner.hpp"

namespace reprise::report {

enum Scene : std::uint8_t { kPrefill, kDecode, kBatch, kDrafts, kExport, kPicture, kScenes };

/// What a model must be loaded for.
inline constexpr std::uint32_t kSceneContext = 512;
inline constexpr std::uint32_t kSceneSlots = 4;
inline constexpr std::uint32_t kSceneDrafts = 4;
inline constexpr std::uint32_t kPictureTokens = 20;

/// For each scene, the check::row_errors of its rows. One that was not played has none.
using SceneErrors = std::array<std::vector<double>, kScenes>;
/// Is told of each scene as it goes on. They come in order, so the errors of earlier ones are
/// whole.
using Announce = std::function<void(Scene)>;

/// Random input for one sequence, and what the oracle makes of it.
struct Script {
  std::vector<Token> tokens;
  check::Floats wanted;
  /// These are as in Feed, for all the tokens.
  check::Floats inputs;
  check::Floats embeddings;
  std::vector<std::int32_t> positions;
  std::vector<std::uint32_t> lookahead;
};

/// Returns the scripts for play_decoder: three texts and, if it is wanted, a picture.
std::vector<Script> decoder_scripts(const Oracle& oracle, bool has_picture);
/// Plays all scenes, but drafts only if the runner takes any.
void play_decoder(Runner& runner, const std::vector<Script>& scripts, const Announce& announce,
                  SceneErrors& errors);

/// Returns the scripts for play_encoder, for a graph that takes a sequence in one feed.
std::vector<Script> encoder_scripts(const Oracle& oracle, bool has_grid);
/// Plays the first script alone, and then all in one step.
void play_encoder(Runner& runner, const std::vector<Script>& scripts, const Announce& announce,
                  SceneErrors& errors);

}  // namespace reprise::report
