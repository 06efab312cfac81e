// The options of both compressors: docs/compression.md.
#pragma once

#include <cstddef>
#include <cstdint>
#include <reprise/plugin.hpp>
#include <string>
#include <vector>

namespace reprise::compressors {

/// What a plugin may shorten.
enum class Scope { oversized, aged_and_oversized };

enum class Residency { automatic, persistent, request };

/// A number of tokens, or a share of the context.
struct Length {
  std::int64_t tokens = 0;
  double share = 0;

  std::int64_t within(std::uint32_t context) const {
    return tokens + static_cast<std::int64_t>(share * context);
  }
};

struct ModelSettings {
  std::string source;
  std::uint32_t layers = 7;
  std::string backend = "auto";
  Residency residency = Residency::automatic;

  bool operator==(const ModelSettings&) const = default;
};

struct Settings {
  Scope scope = Scope::aged_and_oversized;
  Length high_water{0, 0.8};
  Length low_water{0, 0.4};
  Length oversized{0, 0.5};
  double keep = 0.35;
  double least_keep = 0.1;
  double anchors = 0.25;
  std::size_t hot_messages = 2;
  std::size_t shortest = 512;
  bool drop_turns = true;
  bool uses_model = false;
  ModelSettings model;
};

/// The settings' lengths in one context, in tokens.
struct Marks {
  std::int64_t low = 0;
  std::int64_t high = 0;
  std::int64_t oversized = 0;
  std::int64_t ceiling = 0;  ///< Beyond it a prompt leaves little room for the reply.
  std::int64_t context = 0;
};

std::vector<sdk::Option> declare_options(Scope scope);

/// Each throws sdk::Failure for values that do not go together.
Settings read_settings(sdk::Host host, Scope scope);
Marks marks_in(const Settings& settings, std::uint32_t context);

}  // namespace reprise::compressors
