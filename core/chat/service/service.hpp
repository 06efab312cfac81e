#pragma once

#include <memory>
#include <string>
#include <vector>

#include "core/chat/compress/compressor.hpp"
#include "core/chat/constraint/grammars.hpp"
#include "core/chat/service/model_host.hpp"
#include "core/chat/service/service_memory.hpp"
#include "core/chat/template/chat_template.hpp"
#include "core/chat/tokenizer/tokenizer.hpp"
#include "core/chat/transcript/prompt_builder.hpp"
#include "core/chat/vision/picture_reader.hpp"
#include "core/engine/scheduler/engine.hpp"
#include "core/engine/store/policy.hpp"
#include "core/engine/store/store.hpp"

namespace reprise {

/// A chat template, and the prompt builder over it. Both are null if there is no such template.
struct ChatFormat {
  std::unique_ptr<const ChatTemplate> chat_template;
  std::unique_ptr<PromptBuilder> prompt_builder;
};

/// A model that is ready for requests: all that the server and the terminal chat need.
///
/// Each member may use those above it. So the engine ends first and hands its work to the store,
/// which ends once all is written. It cannot be assigned to, which would reverse that order.
struct Service {
  const std::string name;  ///< The hub id, or the file's or folder's name.
  std::shared_ptr<const Tokenizer> tokenizer;

  Sampling sampling;  ///< For a request that sets nothing.
  bool states_cut_off =
      true;  ///< Or else its top-k, top-p and min-p only stand in for the model's.
  std::unique_ptr<Policy> policy;
  ServiceMemory memory;
  std::unique_ptr<ModelHost> models;  ///< For the plugins that need a model of their own.
  std::unique_ptr<Store> store;       ///< Null without tiers.
  std::unique_ptr<const Grammars> grammars;
  ChatFormat chat;
  ChatFormat tool_chat;      ///< Some models have a second template, for requests with tools.
  bool reads_ahead = false;  ///< The templates may rewrite a turn once another follows it.
  std::unique_ptr<PictureReader> pictures;
  std::unique_ptr<PictureEncoder> tower;  ///< Null if `pictures` refuses all.
  std::unique_ptr<Runner> runner;         ///< Other threads may ask only capacity().
  std::unique_ptr<Engine> engine;
  std::shared_ptr<void> lending;           ///< See lend_pool.
  std::unique_ptr<Compressor> compressor;  ///< Null if use.compressor is "off".
};

}  // namespace reprise
