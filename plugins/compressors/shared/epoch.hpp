// One epoch: the gate, and the two methods between which it chooses.
#pragma once

#include <cstddef>
#include <reprise/compressor.hpp>
#include <string>

#include "scorer.hpp"
#include "settings.hpp"

namespace reprise::compressors {

/// Where the assistant first answers the user. All before it is the system prompt and the task.
std::size_t end_of_opening(sdk::History history);

/// Returns the one method that it used: "verbatim", "flowkv" or "pflash".
std::string run_epoch(sdk::History history, const Settings& settings, const Marks& marks,
                      Scorer& scorer);

}  // namespace reprise::compressors
