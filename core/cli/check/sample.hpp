// A family's samples: descriptions from which models are generated in memory. Those of the plugin
// NAME.so are in NAME.samples.json beside it, a JSON object that has each one under its name:
//
//   extends       Another sample of the file, to which this one is a merge patch (RFC 7396).
//   architecture  As the family names it.
//   format        "gguf", which is the default, or "folder".
//   part          Such as "vision", for a graph other than the main one.
//   settings      Numbers, strings and lists of either. GGUF's lack the architecture's prefix.
//   tensors       By name: [type, shape], [type, shape, deviation] or ["F32", shape, deviation,
//                 mean]. Values are random. By default a matrix keeps the size of its input, and a
//                 vector is near 1.
//   layers        `kinds` has a letter for each layer, and is repeated `repeats` times (1). Its
//                 `tensors` are under the letters of the layers that have them. Their names follow
//                 `prefix` ("blk."), the layer's number and a dot. The number of layers goes to the
//                 setting named `count` ("block_count").
//   kv            The KV quantizers to check it with, besides 16 bits.
//   pictures      True if it takes a picture's embeddings and positions.
//   timed         What it has the shape of. Such a sample is timed, and the others are checked.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "core/engine/plugin/registry.hpp"
#include "core/lib/base/json.hpp"
#include "core/lib/checkpoint/checkpoint.hpp"

namespace reprise::check {

struct Sample {
  std::string name;
  std::string part;
  std::vector<std::string> kv;
  bool pictures = false;
  std::string timed;
  std::uint32_t period = 0;  ///< So many layers are repeated.
  std::uint32_t repeats = 0;
  std::shared_ptr<const Json> description;
};

struct Samples {
  std::vector<Sample> all;
  std::vector<std::string> families_without;
};

/// Reads the samples of those plugins that are families. Throws Error for a file that is wrong.
Samples read_samples(const std::vector<LoadedPlugin*>& plugins);

/// Returns the model with its layers repeated so many times. The same sample gives the same
/// weights. They are made as they are read, about as fast as memory is copied.
Checkpoint generate(const Sample& sample, std::uint32_t repeats);

/// Returns the size that a file of the model's tensors would have.
std::uint64_t weight_bytes(const Checkpoint& model);

}  // namespace reprise::check
