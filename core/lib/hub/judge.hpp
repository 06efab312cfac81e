// How a model is refused before its weights are downloaded.
#pragma once

#include <functional>

#include "core/lib/base/error.hpp"

namespace reprise {

struct Checkpoint;

/// Throws Error for a model that cannot run. That of a folder has its settings and its small files,
/// but no tensors. That of a GGUF file is whole, and what is read of a tensor comes from the hub;
/// it may be used only during the call, and on its thread. An empty judge takes every model whose
/// format can be read.
using Judge = std::function<void(const Checkpoint& model)>;

/// The model cannot be had or cannot run, and asking again would not change that. No other failure
/// is a reason to take another model.
struct Unavailable : Error {
  using Error::Error;
};

}  // namespace reprise
