// The stages between a conversation and the engine, for every protocol and the terminal:
//
//   Conversation -> Compressor -> PromptBuilder (template, tokenizer) -> Grammars -> Request
//
// ChatPipeline owns those stages for one model. A ChatTurn (chat_turn.hpp) takes one request
// through them, and its reply back.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "core/chat/compress/compressor.hpp"
#include "core/chat/pipeline/chat_turn.hpp"
#include "core/chat/template/chat_template.hpp"
#include "core/chat/tokenizer/tokenizer.hpp"
#include "core/chat/vision/picture_reader.hpp"

namespace reprise {

/// What a client may know of the served model.
struct ModelInfo {
  std::string name;              ///< The hub id, or the name of the file or folder.
  std::uint32_t context = 0;     ///< The most tokens in a prompt and its reply together.
  std::uint32_t vocabulary = 0;  ///< Token ids are below this. The tokenizer may know fewer.
  Sampling sampling;             ///< For a request that sets nothing.
  /// False if the model states no top-k, top-p or min-p, so that `sampling` has the usual ones.
  bool states_cut_off = true;
  bool takes_pictures = false;
};

/// Either is null if the model has no such template.
struct ChatTemplates {
  std::unique_ptr<const ChatTemplate> plain;
  std::unique_ptr<const ChatTemplate> with_tools;  ///< A few models have one for those requests.
};

/// Any number of threads may use it at once. A function that renders a conversation may wait for a
/// cache tier or take long, so never call one on the engine's thread, or on one that delivers
/// replies.
class ChatPipeline {
 public:
  struct Stages {
    std::shared_ptr<const Tokenizer> tokenizer;
    ChatTemplates templates;
    /// Its `memory` is divided among the templates.
    PromptBuilder::Options prompts;
    /// Whether the templates may rewrite a turn once another follows it. Then that is prefilled
    /// ahead of time.
    bool reads_ahead = false;
    std::unique_ptr<const Grammars> grammars;
    std::unique_ptr<PictureReader> pictures;
    std::unique_ptr<Compressor> compressor;  ///< Null if use.compressor is "off".
  };

  ChatPipeline(ModelInfo model, Stages stages);

  const ModelInfo& model() const { return model_; }
  const Tokenizer& tokenizer() const { return *stages_.tokenizer; }
  PictureReader& pictures() const { return *stages_.pictures; }

  /// A request with the model's own sampling and a random seed, for an adapter to fill in.
  Request default_request() const;

  /// Throws Error if the model has no chat template.
  void require_template() const;
  /// Makes `chat.request` ready for the engine, and returns what follows its reply. Throws Error if
  /// there is no template, if it refuses the conversation, or if a schema cannot be enforced;
  /// PromptTooLong for a prompt that is far beyond the context; and HungUp.
  ChatTurn begin_turn(ChatRequest& chat) const;
  /// Gives `chat.request` its prompt, whatever its length, for a route that only shows or counts
  /// it. Returns the prompt's text. Nothing is remembered.
  std::string preview(ChatRequest& chat) const;

  /// Gives a raw completion its prompt, and returns how many tokens were put before the text's own.
  /// Throws PromptTooLong for a text that is far beyond the context.
  std::size_t set_raw_prompt(const std::string& text, Request& request) const;
  /// Throws what Engine::submit would for this request, but for QueueFull.
  void check(const Request& request) const;
  /// The constraint for a raw completion, whose text is all answer.
  ConstrainedReply constrain_raw(const OutputOptions& output_options) const;

  /// Interrupts the compressor's work for good. Requests that need more of it then fail.
  void stop_compressing();

 private:
  TurnStages stages_for(const ChatRequest& chat) const;
  void refuse_if_far_too_long(const std::vector<std::string_view>& texts) const;

  ModelInfo model_;
  Stages stages_;
  std::unique_ptr<PromptBuilder> plain_builder_;  ///< Each is null if its template is.
  std::unique_ptr<PromptBuilder> tools_builder_;
};

std::uint64_t random_bits();

/// Puts the model's start token before `tokens`, unless they begin with it. Returns how many tokens
/// that added.
std::size_t add_prefix(const Tokenizer& tokenizer, std::vector<Token>& tokens);

}  // namespace reprise
