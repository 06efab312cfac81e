// Seeded random conversations through a PromptBuilder, and the properties that must hold for them.
#pragma once

#include <fmt/format.h>
#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <map>
#include <random>

#include "core/chat/transcript/prompt_builder.hpp"
#include "core/chat/transcript/splicer.hpp"
#include "core/lib/base/error.hpp"
#include "core/lib/base/strings.hpp"
#include "tests/support/tokenizers.hpp"

namespace reprise::test {

using Tokens = std::vector<Token>;

/// A byte's id is its value. Some merges reach across the places where messages meet.
inline Vocabulary history_vocabulary(const std::vector<std::string>& controls) {
  Vocabulary vocabulary{.origin = "tiny",
                        .merges = {{"Ċ", "Ċ"}, {">", "Ċ"}, {"Ġ", "w"}, {"o", "r"}, {"m", "m"}},
                        .splits = {{std::string(bpe::kSingleDigitsPattern)}},
                        .nfc = true};
  for (int byte = 0, hidden = 256; byte < 256; ++byte) {
    const bool visible = (byte > 32 && byte < 127) || (byte > 160 && byte != 173);
    std::array<utf8proc_uint8_t, 4> bytes{};
    const auto size = utf8proc_encode_char(visible ? byte : hidden++, bytes.data());
    vocabulary.tokens.emplace_back(bytes.begin(), bytes.begin() + size);
  }
  for (const auto& [left, right] : vocabulary.merges)
    vocabulary.tokens.push_back(std::string(left).append(right));
  auto id = static_cast<Token>(vocabulary.tokens.size());
  for (const std::string& control : controls) vocabulary.added.push_back({control, id++, true});
  return vocabulary;
}

inline bool begins_with(std::span<const Token> tokens, std::span<const Token> start) {
  return tokens.size() >= start.size() && std::ranges::equal(tokens.first(start.size()), start);
}

/// How often each thing happened, with the first example.
struct Findings {
  std::map<std::string, int> counts;
  std::map<std::string, std::string> examples;

  void note(const std::string& what, const std::string& example = "") {
    ++counts[what];
    examples.try_emplace(what, example);
  }
  /// A failure is noted as "broken: " and the property's name.
  void expect(bool holds, const std::string& property, const std::string& example) {
    note(holds ? property : "broken: " + property, holds ? "" : example);
  }
};

class Rehearsal {
 public:
  /// `control` spells a control token that the template never writes.
  Rehearsal(const ChatTemplate& chat_template, const Tokenizer& tokenizer, std::string control,
            Findings& findings)
      : template_(chat_template),
        tokenizer_(tokenizer),
        control_(std::move(control)),
        findings_(findings) {}

  /// One conversation, in append mode, with `plain` in the other.
  void play(PromptBuilder& prompt_builder, const PromptBuilder& plain, unsigned seed) {
    random_.seed(seed);
    Conversation conversation = opening(seed);
    Tokens kept;
    for (int step = 0; step < 8; ++step) {
      if (!accepts(conversation)) return findings_.note("refused");
      const Prompt prompt = prompt_builder.render(conversation);
      const Prompt own = plain.render(conversation);
      const PromptText theirs = template_.render(conversation).prompt;
      const Tokens expected = tokenizer_.encode(theirs);
      // The template would drop a call or the system prompt, so ours is rightly not its own.
      const bool drops_system =
          own.text.find("<system>") != std::string::npos &&
          theirs.text.find(conversation.messages[0].content) == std::string::npos;
      if (drops_system || join(own.warnings).find("parallel calls") != std::string::npos) {
        return findings_.note("reshaped");
      }
      findings_.expect(own.tokens == expected, "template mode", own.text);
      if (step == 0) findings_.expect(prompt.tokens == expected, "never seen", prompt.text);
      if (warns(prompt)) {
        findings_.note("warned", prompt.warnings.back());
      } else {
        findings_.expect(begins_with(prompt.tokens, kept), "appends", prompt.text);
      }
      findings_.expect(content_of(prompt.tokens) == content_of(expected), "same content",
                       prompt.text + "\n----\n" + own.text);
      findings_.expect(std::ranges::count(prompt.tokens, tokenizer_.encode({control_})[0]) == 0,
                       "text stays text", prompt.text);
      check_boundaries(conversation, prompt);
      check_boundaries(conversation, own);
      check_edit(plain, conversation, own, false);
      kept = answer(prompt_builder, conversation, prompt);
      if (!prompt.turn && warns(prompt)) kept.clear();
    }
  }

 private:
  bool chance(unsigned in) { return random_() % in == 0; }

  /// Each has a word that is nowhere else.
  std::string words() {
    const std::array<std::string, 6> ends = {"", ".", "\n", " é 😀", " e\u0301 ", control_};
    return fmt::format("word{}x{}", ++serial_, ends[random_() % ends.size()]);
  }

  static std::string mark_of(const std::string& content) {
    const std::size_t begin = content.find("word");
    if (begin == content.npos) return "";
    return content.substr(begin, content.find('x', begin) + 1 - begin);
  }

  Conversation opening(unsigned seed) {
    serial_ = seed * 1000;
    Conversation conversation;
    if (chance(2)) conversation.messages.push_back({Role::system, words()});
    conversation.messages.push_back({Role::user, words()});
    if (chance(2)) {
      conversation.tools = {R"({"type": "function", "function": {"name": "look", "description":
          "Looks.", "parameters": {"type": "object", "required": [], "properties":
          {"at": {"type": "string", "description": "Where."}}}}})"};
    }
    if (chance(3)) conversation.template_variables = R"({"enable_thinking": false})";
    while (chance(2)) add_foreign_turn(conversation);
    return conversation;
  }

  bool accepts(const Conversation& conversation) const {
    try {
      template_.render(conversation);
      return true;
    } catch (const Error&) {
      return false;
    }
  }

  static bool warns(const Prompt& prompt) {
    return !prompt.warnings.empty() &&
           prompt.warnings.back().find("history.render") != std::string::npos;
  }

  /// A reply from elsewhere and what follows it, in a shape that the template takes if one is
  /// found.
  void add_foreign_turn(Conversation& conversation) {
    const std::size_t size = conversation.messages.size();
    for (int attempt = 0; attempt < 10; ++attempt) {
      auto& messages = conversation.messages;
      messages.resize(size);
      const unsigned calls = conversation.tools.empty() ? 0 : random_() % 3;
      messages.push_back(
          {Role::assistant, calls > 0 && chance(2) ? "" : words(), chance(2) ? "hmm" : ""});
      for (unsigned call = 0; call < calls; ++call) {
        const std::string id = fmt::format("c{:08}", ++serial_);
        messages[size].tool_calls.push_back({id, "look", chance(3) ? "{}" : R"({"at": "home"})"});
        messages.push_back({Role::tool, chance(4) ? "" : words(), "", {}, id, "look"});
      }
      if (calls == 0 || chance(4)) messages.push_back({Role::user, words()});
      if (accepts(conversation)) return;
    }
  }

  /// Replies, and goes on. Returns what the next prompt must start with.
  Tokens answer(PromptBuilder& prompt_builder, Conversation& conversation, const Prompt& prompt) {
    const ThinkSyntax& think = prompt.syntax.think;
    const bool opened = think.start == ThinkSyntax::Start::inside;
    const bool thinks = opened || (think.start == ThinkSyntax::Start::undecided && chance(2));
    const std::string said = fmt::format("word{}x or", ++serial_);
    const std::string text =
        fmt::format("{}{}{}{}", thinks && !opened ? think.before_reasoning : "",
                    thinks ? "hmm" + think.after_reasoning : "", said, chance(2) ? "\n" : "");
    Tokens sampled;  // A token for each byte, which is not how the tokenizer splits it.
    for (const char byte : text) sampled.push_back(tokenizer_.encode({{byte}})[0]);
    if (prompt.turn) prompt_builder.remember(*prompt.turn, text, sampled);
    findings_.expect(prompt_builder.render(conversation).tokens == prompt.tokens, "regenerates",
                     prompt.text);
    check_edit(prompt_builder, conversation, prompt, chance(2));

    Tokens kept = prompt.tokens;
    if (chance(2)) {
      add_foreign_turn(conversation);
      kept.resize(prompt.boundaries.back());
      return kept;
    }
    const std::array<Message, 3> echoes = {{{Role::assistant, text},
                                            {Role::assistant, said},
                                            {Role::assistant, said, thinks ? "hmm" : ""}}};
    conversation.messages.push_back(echoes[random_() % echoes.size()]);
    conversation.messages.push_back({Role::user, words()});
    kept.insert(kept.end(), sampled.begin(), sampled.end());
    return kept;
  }

  /// The prompt without what templates rewrite, and without white space.
  std::string content_of(const Tokens& tokens) const {
    std::string text = transcript::detokenize(tokenizer_, tokens);
    for (const std::string_view part : {"<think>", "</think>", "hmm", "\n", " "}) {
      for (auto at = text.find(part); at != text.npos; at = text.find(part, at)) {
        text.erase(at, part.size());
      }
    }
    return text;
  }

  void check_boundaries(const Conversation& conversation, const Prompt& prompt) {
    const auto& bounds = prompt.boundaries;
    const bool sound = bounds.size() == conversation.messages.size() + 1 &&
                       std::ranges::is_sorted(bounds) && bounds.back() <= prompt.tokens.size();
    findings_.expect(sound, "boundaries rise", prompt.text);
    const std::string whole = transcript::detokenize(tokenizer_, prompt.tokens);
    for (std::size_t index = 0; sound && index + 1 < bounds.size(); ++index) {
      const std::string mark = mark_of(conversation.messages[index].content);
      if (whole.find(mark) == whole.npos) continue;  // The template drops it.
      const auto part =
          std::span(prompt.tokens).subspan(bounds[index], bounds[index + 1] - bounds[index]);
      const std::string text = transcript::detokenize(tokenizer_, part);
      findings_.expect(text.find(mark) != text.npos, "boundaries enclose",
                       fmt::format("{}\n----\n{}: {}", prompt.text, index, text));
      if (index > 0 && conversation.messages[index].role != Role::tool && !part.empty()) {
        findings_.note(fmt::format("starts with {}", tokenizer_.piece(part[0])));
      }
    }
  }

  void check_edit(const PromptBuilder& prompt_builder, Conversation conversation,
                  const Prompt& before, bool truncate) {
    const std::size_t index = random_() % conversation.messages.size();
    Message& message = conversation.messages[index];
    const std::string old_mark = mark_of(message.content);
    if (old_mark.empty() || before.text.find(old_mark) == std::string::npos) return;
    message.content = words();
    const std::string new_mark = mark_of(message.content);
    if (truncate && (message.role == Role::user || message.role == Role::tool))
      conversation.messages.resize(index + 1);
    if (!accepts(conversation)) return;
    const Prompt after = prompt_builder.render(conversation);
    const std::string text = transcript::detokenize(tokenizer_, after.tokens);
    const std::string both = before.text + "\n----\n" + text;
    findings_.expect(text.find(old_mark) == text.npos && text.find(new_mark) != text.npos,
                     "edits win", both);
    if (warns(before) || warns(after) || index >= before.boundaries.size()) return;
    const auto kept = std::span(before.tokens).first(before.boundaries[index]);
    findings_.expect(begins_with(after.tokens, kept), "edits keep the start", both);
  }

  const ChatTemplate& template_;
  const Tokenizer& tokenizer_;
  std::string control_;
  Findings& findings_;
  std::mt19937 random_;
  unsigned serial_ = 0;
};

}  // namespace reprise::test
