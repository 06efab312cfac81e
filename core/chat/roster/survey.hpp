// What a model would take in a share of a server's memory, for each kind of model.
#pragma once

#include <memory>
#include <vector>

#include "core/chat/roster/roster.hpp"
#include "core/chat/service/load.hpp"

namespace reprise {

/// It keeps no file and no tokenizer. In each Tenancy but that of `load`, the share is the room of
/// all models together. For the main thread.
class Survey {
 public:
  /// A context that the model may have, and the least share for it.
  struct Offer {
    std::uint32_t context = 0;
    Room need;
  };
  struct Fit {
    ModelSize size;
    std::uint64_t stored_bytes = 0;  ///< One conversation of the full context, in a tier.
  };

  virtual ~Survey() = default;

  /// The devices that the model would use, with their limits.
  virtual std::vector<Device> devices() const = 0;
  /// The largest blob that it gives a tier.
  virtual std::uint64_t blob_bytes() const = 0;
  /// At least one, the shortest first. The last is what it would have alone. Throws Error if none
  /// fits.
  virtual std::vector<Offer> offers(const Tenancy& tenancy) const = 0;
  virtual Fit fit(const Offer& offer, const Tenancy& tenancy) const = 0;
  /// Throws Error.
  virtual std::unique_ptr<LoadedModel> load(Runtime& runtime, const LocatedModel& located,
                                            const Tenancy& tenancy) const = 0;
};

/// Reads no weight. Sets the card's kind, and whether it takes pictures. Takes the tiers out of the
/// settings of a model that keeps nothing. Throws Error.
std::unique_ptr<Survey> survey_model(Runtime& runtime, const LocatedModel& located,
                                     ModelCard& card);

}  // namespace reprise
