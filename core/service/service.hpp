#pragma once

#include <memory>
#include <string>
#include <vector>

#include "core/engine/engine.hpp"
#include "core/text/chat/chat_template.hpp"
#include "core/text/tokenizer/tokenizer.hpp"

namespace reprise {

/// A model that is ready for requests: all that the server and the terminal chat need.
struct Service {
  std::string name;  ///< The hub id, or the file's or folder's name.
  std::shared_ptr<const Tokenizer> tokenizer;
  std::unique_ptr<const ChatTemplate> chat_template;  ///< Null if the model has none.
  Sampling sampling;                                  ///< The model's own defaults.
  std::unique_ptr<Runner> runner;                     ///< Other threads may ask only capacity().
  std::unique_ptr<Engine> engine;
};

}  // namespace reprise
