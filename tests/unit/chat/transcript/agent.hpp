// A client's side of a conversation with tools, over any template.
#pragma once

#include <cstdlib>

#include "core/chat/reply/parser.hpp"
#include "core/chat/template/reply_syntax.hpp"
#include "core/lib/base/file.hpp"
#include "core/lib/base/strings.hpp"
#include "tests/support/memory_tier.hpp"
#include "tests/support/reply_formats.hpp"
#include "tests/unit/chat/reply/templates.hpp"
#include "tests/unit/chat/transcript/rehearsal.hpp"

namespace reprise::test {

inline const Tokenizer& agent_tokenizer() {
  static const char* const file = std::getenv("REPRISE_TEST_VOCABULARY");
  static const auto tokenizer = file != nullptr
                                    ? load_text_assets(open_checkpoint(file)).tokenizer
                                    : make_shared_tokenizer(history_vocabulary(
                                          {"<|in|>", "<|out|>", "<|im_start|>", "<|im_end|>",
                                           "<|vision_start|>", "<|image_pad|>", "<|vision_end|>"}));
  return *tokenizer;
}

inline std::optional<std::string> given_template() {
  const char* file = std::getenv("REPRISE_TEST_TEMPLATE");
  return file != nullptr ? std::optional(read_text_file(file, 1 << 20)) : std::nullopt;
}

inline bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != text.npos;
}

inline bool warns_of(const Prompt& prompt, std::string_view words) {
  return contains(join(prompt.warnings), words);
}

class Agent {
 public:
  Agent(ChatTemplate& chat_template, const Tokenizer& tokenizer)
      : template_(chat_template), tokenizer_(tokenizer) {
    chat::choose_reply_format(chat_template, tokenizer, shipped_formats());
    restart();
  }

  void restart() {
    prompt_builder_.reset();
    store_.reset();
    store_ = make_store({disk_}, policy_);
    prompt_builder_ = std::make_unique<PromptBuilder>(
        template_, tokenizer_,
        PromptBuilder::Options{.store = store_.get(), .appends_tools = appends_tools});
  }

  const PromptBuilder& prompt_builder() const { return *prompt_builder_; }
  Prompt render() const { return prompt_builder_->render(conversation); }
  /// Whether the prompt starts with the last one and all of its reply.
  bool is_warm() const { return begins_with(render().tokens, served); }

  /// A call as the model writes it. Each value is JSON; in XML a string loses its quotes.
  std::string call(const std::string& name,
                   const std::vector<std::pair<std::string, std::string>>& arguments) const {
    const CallSyntax syntax = render().syntax.calls;
    const bool xml = syntax.body == CallSyntax::Body::tagged;
    std::vector<std::string> members;
    members.reserve(arguments.size());
    for (const auto& [key, value] : arguments) {
      const std::string bare = value.starts_with('"') ? value.substr(1, value.size() - 2) : value;
      members.push_back(xml ? fmt::format("{}{}{}{}{}", syntax.before_key, key, syntax.after_key,
                                          bare, syntax.after_value)
                            : fmt::format("\"{}\":  {}", key, value));
    }
    return syntax.before_name + name + syntax.after_name +
           (xml ? join(members, "") : "{" + join(members) + "}") + syntax.after_arguments;
  }

  /// The model reasons if it may, and answers, with a token for each byte. The reply joins the
  /// conversation, and so does a result for each call.
  ParsedReply reply(const std::string& answer, bool cut_off = false) {
    const Prompt prompt = render();
    const ThinkSyntax& think = prompt.syntax.think;
    std::string text = answer;
    if (think.known && think.start != ThinkSyntax::Start::closed && !conversation.reply_start) {
      const bool inside = think.start == ThinkSyntax::Start::inside;
      text.insert(0, (inside ? "" : think.before_reasoning) + "Hmm." + think.after_reasoning);
    }
    ReplyParser parser({.syntax = prompt.syntax,
                        .tools = conversation.tools,
                        .withdrawn = prompt.withdrawn_tools,
                        .reply_start = prompt.reply_start});
    conversation.reply_start.reset();
    parser.read(text);
    parser.finish(cut_off);
    Tokens sampled;
    for (const char byte : text) sampled.push_back(tokenizer_.encode({{byte}}).at(0));
    if (prompt.turn) prompt_builder_->remember(*prompt.turn, text, sampled, &parser.message());
    served = prompt.tokens;
    served.insert(served.end(), sampled.begin(), sampled.end());

    const ParsedReply& parsed = parser.message();
    auto& messages = conversation.messages;
    last_reply_ = messages.size();
    messages.push_back({Role::assistant, parsed.content, parsed.reasoning, parsed.calls});
    for (std::size_t index = 0; index < parsed.calls.size(); ++index) {
      const std::string id = echo().tool_calls[index].id = fmt::format("c{:08}", messages.size());
      messages.push_back({Role::tool, "Result of " + id, "", {}, id});
    }
    return parser.reply();
  }

  void say(Role role, const std::string& text) { conversation.messages.push_back({role, text}); }
  Message& echo() { return conversation.messages.at(last_reply_); }

  Conversation conversation{{{Role::system, "Rules."}, {Role::user, "Fix it."}},
                            {kEditTool, kRunTool}};
  Tokens served;
  bool appends_tools = false;  ///< From the next restart on.

 private:
  const ChatTemplate& template_;
  const Tokenizer& tokenizer_;
  LruPolicy policy_;
  std::shared_ptr<MemoryTier> disk_ = std::make_shared<MemoryTier>("disk", 1 << 26);
  std::unique_ptr<Store> store_;
  std::unique_ptr<PromptBuilder> prompt_builder_;
  std::size_t last_reply_ = 0;
};

}  // namespace reprise::test
