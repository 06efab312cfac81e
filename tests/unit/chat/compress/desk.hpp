// The real host over an editor of a test's choice, with a template that gives a token for a byte.
#pragma once

#include <fmt/format.h>

#include <functional>
#include <nlohmann/json.hpp>
#include <random>

#include "core/chat/compress/compressor.hpp"
#include "core/lib/base/json.hpp"
#include "core/lib/base/log.hpp"
#include "plugins/compressors/shared/editor.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/memory_tier.hpp"
#include "tests/unit/chat/transcript/rehearsal.hpp"

namespace reprise::test {

using Messages = std::vector<Message>;
using MakeEditor = std::function<std::unique_ptr<sdk::Editor>()>;

inline MakeEditor shipped(const compressors::Settings& settings = {}) {
  return [=] { return compressors::open_editor(sdk::Host(nullptr), settings); };
}

inline Prompt spell_out(const Conversation& conversation) {
  Prompt prompt;
  for (const std::string& tool : conversation.tools) prompt.text += tool;
  for (const Message& message : conversation.messages) {
    prompt.boundaries.push_back(prompt.text.size());
    prompt.text +=
        fmt::format("<{}>{}{}", role_name(message.role), message.reasoning, message.content);
    for (const ToolCall& call : message.tool_calls) prompt.text += call.name + call.arguments;
  }
  prompt.boundaries.push_back(prompt.text.size());
  prompt.tokens.assign(prompt.text.begin(), prompt.text.end());
  return prompt;
}

class Desk : sdk::HistoryCompressor {
 public:
  Desk(MakeEditor make, std::uint32_t context, std::shared_ptr<MemoryTier> tier = nullptr,
       std::function<bool()> idle = {})
      : make_(std::move(make)) {
    static const Tokenizer tokenizer = [] {
      Vocabulary bytes = history_vocabulary({});
      bytes.merges.clear();
      return make_tokenizer(bytes);
    }();
    log::set_level(log::Level::error);
    if (tier) store_ = make_store({std::move(tier)}, policy_);
    const void* table = find_interface(REPRISE_COMPRESSOR_INTERFACE);
    compressor_ = std::make_unique<Compressor>(
        PluginHandle<reprise_compressor>{"test", static_cast<const reprise_compressor*>(table)});
    compressor_->start({&tokenizer, context, store_.get(), "tiny", 1 << 20, std::move(idle)});
  }

  Compressor& host() { return *compressor_; }
  CompressedPrompt preview(const Messages& messages) const {
    return compressor_->compress({messages, {R"({"name": "edit"})"}}, spell_out);
  }
  CompressedPrompt serve(const Messages& messages) {
    CompressedPrompt result = preview(messages);
    compressor_->remember(result.pending);
    if (store_) store_->flush();
    return result;
  }

 private:
  sdk::Manifest manifest() const override { return {"test", "0", ""}; }
  std::unique_ptr<sdk::Editor> open(sdk::Host /*host*/) const override { return make_(); }

  MakeEditor make_;
  LruPolicy policy_;
  std::unique_ptr<Store> store_;
  std::unique_ptr<Compressor> compressor_;
};

/// Seeded texts and agent runs.
class Author {
 public:
  explicit Author(unsigned seed) : random_(seed) {}

  std::size_t below(std::size_t bound) { return random_() % bound; }

  /// Code, prose, or characters of up to four bytes with neither spaces nor line ends.
  std::string text(std::size_t bytes) {
    static const char* const kDense[] = {"é", "漢", "🙂", "字", "\"", "\\", "\t"};
    const std::size_t kind = below(4);
    std::string text;
    while (text.size() < bytes) {
      if (kind == 0) {
        text += kDense[below(std::size(kDense))];
      } else if (kind == 1) {
        text += fmt::format("word{} ", below(50));
      } else {
        text += fmt::format("let item_{} = \"é\" + part_{};\n", below(999), below(999));
      }
    }
    return text;
  }

  Messages opening() { return {{Role::system, text(300)}, {Role::user, text(600)}}; }

  void add_turn(Messages& messages, std::size_t longest) {
    Message reply{Role::assistant, text(below(200)), below(4) == 0 ? text(below(900)) : ""};
    const std::size_t calls = below(3);
    for (std::size_t call = 0; call < calls; ++call) {
      const Json arguments = {{"path", "a.c"}, {"lines", {1, text(below(4) == 0 ? 700 : 5)}}};
      reply.tool_calls.push_back({std::to_string(call), "edit", dump_json(arguments)});
    }
    messages.push_back(reply);
    for (std::size_t call = 0; call < calls; ++call) {
      messages.push_back({Role::tool, text(below(longest / calls)), "", {}, std::to_string(call)});
    }
    if (calls == 0) messages.push_back({Role::user, text(below(longest / 4))});
  }

  Messages run(std::size_t turns, std::size_t longest = 3000) {
    Messages messages = opening();
    while (turns-- > 0) add_turn(messages, longest);
    return messages;
  }

 private:
  std::mt19937 random_;
};

inline bool is_marked(const std::string& text) { return text.find("[…") != text.npos; }

}  // namespace reprise::test
