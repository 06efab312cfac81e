// All that a checkpoint says about text: the tokenizer, the template and how replies are sampled.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "core/chat/tokenizer/tokenizer.hpp"
#include "core/engine/scheduler/sampling.hpp"
#include "core/lib/checkpoint/checkpoint.hpp"

namespace reprise {

struct TextAssets {
  std::shared_ptr<const Tokenizer> tokenizer;
  std::string chat_template;                          ///< Empty if the model has none.
  std::map<std::string, std::string> special_tokens;  ///< "bos_token" and the like, as spelled.
  std::vector<Token> end_tokens;                      ///< Any of these ends a reply.
  Sampling sampling;                                  ///< For a request that sets nothing.
  std::string tool_template;   ///< If not empty, the template for requests that have tools.
  bool states_cut_off = true;  ///< Or else top-k, top-p and min-p are not the model's own.
};

/// Throws Error for a tokenizer that is damaged or is not byte-level BPE.
TextAssets load_text_assets(const Checkpoint& checkpoint);

}  // namespace reprise
