// What kv.h promises, on made-up rows with the sizes and magnitudes of real models' heads.
#include <fmt/format.h>

#include <numeric>
#include <random>
#include <reprise/kv_rows.hpp>

#include "core/cli/check/kv_codec.hpp"
#include "core/cli/check/kv_model.hpp"

namespace reprise::check {
namespace kv {
namespace {

constexpr std::int32_t kSampleLayers = 12;
constexpr std::size_t kSampleRows = 64;
/// No scarcity of bits excuses more than this in rows without outliers; two bits a value do better.
constexpr double kRowError = 0.5;

const reprise_kv_quantizer& table_of(const Subject& subject) {
  return *subject.handle<reprise_kv_quantizer>(REPRISE_KV_INTERFACE).table;
}

/// Returns what it chooses for each sort of row that it does not refuse.
std::vector<std::pair<reprise_kv_rows, const reprise_kv_quantizer*>> choices_of(
    const reprise_kv_quantizer& table) {
  std::vector<std::pair<reprise_kv_rows, const reprise_kv_quantizer*>> choices;
  for (std::int32_t layer = 0; layer < kSampleLayers; ++layer) {
    for (const std::int32_t kind : {REPRISE_KV_KEYS, REPRISE_KV_VALUES, REPRISE_KV_LATENTS}) {
      const reprise_kv_rows rows{sizeof rows, kind, layer, kSampleLayers};
      try {
        choices.emplace_back(rows, sdk::quantizer_for(&table, rows));
      } catch (const sdk::Failure& failure) {
        if (failure.status() != REPRISE_UNSUPPORTED) throw;
      }
    }
  }
  return choices;
}

/// Returns the quantizer itself, or else those that it chooses.
std::vector<Codec> codecs_of(const Subject& subject) {
  const reprise_kv_quantizer& table = table_of(subject);
  if (!sdk::is_layered(&table)) return {Codec(table, "")};
  std::vector<Codec> codecs;
  for (const auto& [rows, chosen] : choices_of(table)) {
    if (chosen != nullptr) codecs.emplace_back(*chosen, name_of(rows));
  }
  if (codecs.empty()) throw Skipped("it quantizes nothing of a made-up model; add --model");
  return codecs;
}

/// Those of real models that its blocks fit; or one that they do, if there is none.
std::vector<std::size_t> head_sizes(const Codec& codec) {
  std::vector<std::size_t> sizes = {64, 80, 96, 128, 256, 512, 576};
  std::erase_if(sizes, [&](std::size_t size) { return !codec.fits(size); });
  if (sizes.empty()) sizes = {std::lcm<std::size_t>(codec.table().block_values, 16)};
  return sizes;
}

struct Magnitudes {
  const char* name;
  float usual;
  float outlier = 0;  ///< About one channel in thirty is near this, in every row.
};

/// Values are smallest in the first layers. Keys have a few channels far above the rest, and those
/// of Qwen2.5's first layer reach hundreds.
constexpr Magnitudes kMagnitudes[] = {{"values near 0.01", 0.01F},
                                      {"values near 1", 1},
                                      {"values near 30", 30},
                                      {"keys with outliers near 15", 1.5F, 15},
                                      {"keys with outliers near 250", 4, 250}};

std::vector<Row> random_rows(std::size_t size, const Magnitudes& magnitudes, unsigned seed = 1) {
  std::mt19937 random(seed + size);
  std::normal_distribution<float> normal;
  std::uniform_real_distribution<float> octave(-1, 1);
  Row centres(size);
  for (std::size_t i = 0; i < size / 30; ++i)
    centres[random() % size] = magnitudes.outlier * (i % 2 == 0 ? 1.0F : -0.7F);
  std::vector rows(kSampleRows, centres);
  for (Row& row : rows) {
    const float usual = magnitudes.usual * std::exp2(octave(random));
    for (float& value : row) value += (usual + value / 8) * normal(random);
  }
  return rows;
}

void comes_back_close(const Codec& codec) {
  for (const std::size_t size : head_sizes(codec)) {
    for (const Magnitudes& magnitudes : kMagnitudes) {
      codec.require_round_trips(random_rows(size, magnitudes),
                                fmt::format("heads of {}, {}", size, magnitudes.name),
                                magnitudes.outlier == 0 ? kRowError : 1);
    }
    for (const float value : codec.decode(codec.encode(Row(size)))) {
      require(std::abs(value) < 1e-4F,
              codec.place(fmt::format("a row of zeros came back as {}", value)));
    }
  }
}

/// Noise averages out over a context's tokens. These errors do not, so less of them is allowed.
void is_unbiased(const Codec& codec, std::size_t size) {
  constexpr std::size_t kValues = 1 << 15;
  double along = 0;
  double offset = 0;
  double allowed = 0;
  double rows = 0;
  std::vector<double> errors(size);
  for (unsigned seed = 1; rows * static_cast<double>(size) < kValues; ++seed) {
    for (const Row& row : random_rows(size, kMagnitudes[1], seed)) {
      const Row back = codec.decode(codec.encode(row));
      const double squares = sum_of_squares(row);
      const double usual = std::sqrt(squares / static_cast<double>(size));
      for (std::size_t i = 0; i < size; ++i) {
        along += back[i] * row[i] / squares;
        offset += (back[i] - row[i]) / usual / static_cast<double>(size);
        errors[i] += std::pow(back[i] - row[i], 2) / squares;
      }
      allowed += codec.allowed_squares(row) / squares;
      ++rows;
    }
  }
  const std::string where = codec.place(fmt::format("heads of {}", size));
  const auto worst = std::ranges::max_element(errors);
  require_within("worst channel", std::sqrt(*worst * static_cast<double>(size) / rows),
                 2 * std::sqrt(allowed / rows),
                 fmt::format("{}, channel {}", where, worst - errors.begin()));
  // A least-squares fit shrinks a row by its error squared, and cutting bfloat16 short by 0.3%.
  const double squared_error = std::reduce(errors.begin(), errors.end()) / rows;
  require_within("gain error", std::abs(along / rows - 1), 1.5 * squared_error + 0.004, where);
  require_within("offset", std::abs(offset / rows), 0.1 * std::sqrt(squared_error) + 1e-4, where);
}

void has_no_bias(const Codec& codec) {
  for (const std::size_t size : head_sizes(codec)) is_unbiased(codec, size);
}

void depends_on_the_row_alone(const Codec& codec) {
  const std::vector<Row> rows = random_rows(head_sizes(codec).back(), kMagnitudes[3]);
  const auto first = codec.encode(rows[0]);
  const Row back = codec.decode(first);
  require(codec.encode(rows[0], std::byte{0xFF}) == first,
          codec.place("`encode` leaves bytes as they were, or has a memory"));
  on_threads([&](unsigned thread) {
    for (std::size_t i = 0; i < rows.size(); ++i) {
      codec.decode(codec.encode(rows[(i + thread) % rows.size()]));
      require(codec.encode(rows[0]) == first, codec.place("the bytes depend on other calls"));
      codec.encode(rows[i]);
      require(codec.decode(first) == back, codec.place("`decode` depends on other calls"));
    }
  });
}

void is_in_its_layout(const Subject& subject) {
  bool was_tried = false;
  for (const Codec& codec : codecs_of(subject)) {
    for (const Row& row : random_rows(head_sizes(codec).back(), kMagnitudes[3])) {
      const auto blocks = codec.encode(row);
      const Row read = codec.read_as_declared(blocks);
      if (read.empty()) break;
      was_tried = true;
      const double error = squared_distance(codec.decode(blocks), read) / sum_of_squares(row);
      require_within("error", std::sqrt(error), 1e-6, codec.place("as a backend reads the blocks"));
    }
  }
  if (!was_tried) throw Skipped("its layout is its own");
}

void chooses_alike(const reprise_kv_quantizer& table) {
  const auto first = choices_of(table);
  on_threads([&](unsigned /*thread*/) {
    for (const auto& [rows, chosen] : first) {
      require(sdk::quantizer_for(&table, rows) == chosen,
              "it chose another quantizer for the " + name_of(rows));
    }
  });
}

}  // namespace
}  // namespace kv

Rules kv_rules(const Subject& subject) {
  const auto for_each_codec = [&subject](void (*rule)(const kv::Codec&)) {
    return [&subject, rule] { std::ranges::for_each(kv::codecs_of(subject), rule); };
  };
  Rules rules = {
      {"a row comes back close to what it was", for_each_codec(kv::comes_back_close)},
      {"rows come back at their size, and no channel stands out", for_each_codec(kv::has_no_bias)},
      {"the bytes depend on the row alone", for_each_codec(kv::depends_on_the_row_alone)},
      {"a layout of GGUF's is that layout", [&] { kv::is_in_its_layout(subject); }},
      {"the model's keys and values come back close", [&] { kv::model_rows_come_back(subject); }},
      {"the model loses no more than its bits explain", [&] { kv::model_loses_little(subject); }},
  };
  const void* table = subject.plugin.table(REPRISE_KV_INTERFACE);
  if (sdk::is_layered(static_cast<const reprise_kv_quantizer*>(table))) {
    rules.push_back({"it always chooses alike", [&] { kv::chooses_alike(kv::table_of(subject)); }});
  }
  return rules;
}

}  // namespace reprise::check
