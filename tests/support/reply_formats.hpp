// The shipped reply formats, built into a test or a fuzzer and used through their C tables (link
// reprise_reply).
#pragma once

#include "core/chat/reply/formats.hpp"

#ifndef REPRISE_VERSION
#define REPRISE_VERSION "test"
#endif
#include "plugins/reply_formats/atem/atem.hpp"
#include "plugins/reply_formats/gemma-calls/gemma_calls.hpp"
#include "plugins/reply_formats/glm-xml/glm_xml.hpp"
#include "plugins/reply_formats/harmony/harmony.hpp"
#include "plugins/reply_formats/hermes/hermes.hpp"
#include "plugins/reply_formats/llama-json/llama_json.hpp"
#include "plugins/reply_formats/mistral-calls/mistral_calls.hpp"
#include "plugins/reply_formats/qwen-xml/qwen_xml.hpp"

namespace reprise::test {

/// The plugin must outlive the handle, and gets no host.
inline PluginHandle<reprise_reply_format> handle_of(const sdk::Plugin& plugin) {
  const void* table = plugin.find_interface(REPRISE_REPLY_FORMAT_INTERFACE);
  return {plugin.manifest().name, static_cast<const reprise_reply_format*>(table)};
}

inline ReplyFormats shipped_formats() {
  static const reply_formats::Hermes hermes;
  static const reply_formats::QwenXml xml;
  static const reply_formats::LlamaJson llama;
  static const reply_formats::GemmaCalls gemma;
  static const reply_formats::Harmony harmony;
  static const reply_formats::GlmXml glm;
  static const reply_formats::Atem atem;
  static const reply_formats::MistralCalls mistral;
  return {{handle_of(hermes), handle_of(xml), handle_of(llama), handle_of(gemma),
           handle_of(harmony), handle_of(glm), handle_of(atem), handle_of(mistral)}};
}

/// The usual spelling of the format with this word in its name; "xml" is Qwen's. Its exact tokens
/// have the ids from 0 on.
inline ReplySyntax syntax_named(std::string_view word) {
  const auto formats = shipped_formats().candidates;
  const auto has_word = [&](const auto& format) { return format.name.find(word) != word.npos; };
  reply::Description usual = reply::describe(*std::ranges::find_if(formats, has_word), {});
  std::vector<ExactToken>& tokens = usual.syntax.exact_tokens;
  for (const std::string& spelling : usual.exact_tokens) {
    tokens.push_back({static_cast<Token>(tokens.size()), spelling});
  }
  return usual.syntax;
}

/// What a model writes for `markup` if each exact token's spelling is that token.
inline std::string with_flags(const ReplySyntax& syntax, const std::string& markup) {
  ReplySyntax holder = syntax;
  holder.think.before_text = markup;
  return holder.flagged().think.before_text;
}

}  // namespace reprise::test
