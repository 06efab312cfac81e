// What a checkpoint says about text, beside its vocabulary. The formats define where these things
// stand, whatever the kind of tokenizer, so the host reads them and no plugin has to.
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
  /// This is empty if the model has no template. A folder's is the first of chat_template.jinja,
  /// chat_template.json and tokenizer_config.json, as in transformers.
  std::string chat_template;
  /// These are the spellings that a template knows as "bos_token", "eos_token" and so on.
  std::map<std::string, std::string> special_tokens;
  /// Any of these ends a reply; they are sorted. A folder gives the eos_token_id of
  /// generation_config.json, or else of config.json, and its eos_token. A GGUF file gives its eos,
  /// eot and eom ids, and Ollama's list of eos ids. The tokenizer's own are added to either.
  std::vector<Token> end_tokens;
  /// A request that sets nothing is sampled like this. It comes from generation_config.json, where
  /// "do_sample": false means temperature 0, or from the keys general.sampling.* of a GGUF file.
  Sampling sampling;
  /// If this is not empty, it is the template for requests that have tools.
  std::string tool_template;
  /// This is false if the model states none of top-k, top-p and min-p. `sampling` then has 40, 0.95
  /// and 0.05, and a temperature of 0.8 unless the model states one.
  bool states_cut_off = true;
};

/// `tokenizer` is the checkpoint's own. Throws Error for a file that is damaged or over 16 MiB, an
/// id that the vocabulary lacks, or a sampling default that is out of range.
TextAssets load_text_assets(const Checkpoint& checkpoint,
                            std::shared_ptr<const Tokenizer> tokenizer);

}  // namespace reprise
