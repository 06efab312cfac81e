// The shipped reply formats, built into a test or a fuzzer and used through their C tables (link
// reprise_reply).
#pragma once

#include "core/chat/reply/formats.hpp"

#ifndef REPRISE_VERSION
#define REPRISE_VERSION "test"
#endif
#include "plugins/reply_formats/hermes/hermes.hpp"
#include "plugins/reply_formats/llama-json/llama_json.hpp"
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
  return {{handle_of(hermes), handle_of(xml), handle_of(llama)}};
}

/// The usual spelling of "hermes", "xml" or "llama".
inline ReplySyntax syntax_named(std::string_view format) {
  const std::size_t index = format == "xml" ? 1 : format == "llama" ? 2 : 0;
  return reply::describe(shipped_formats().candidates[index], {}).syntax;
}

}  // namespace reprise::test
