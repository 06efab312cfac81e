#include "core/chat/transcript/splicer.hpp"

#include <utility>

#include "core/chat/transcript/message_offsets.hpp"

namespace reprise::transcript {

std::string detokenize(const Tokenizer& tokenizer, std::span<const Token> tokens) {
  std::string text;
  for (const Token token : tokens) text += tokenizer.piece(token);
  return text;
}

Splicer::Splicer(const Tokenizer& tokenizer, const chat::MessageDelimiters& delimiters,
                 const Conversation& conversation, PromptText text, std::vector<std::size_t> starts)
    : tokenizer_(tokenizer),
      delimiters_(delimiters),
      conversation_(conversation),
      text_(std::move(text)),
      starts_(std::move(starts)) {}

Splicer::TokenizedText Splicer::tokenize(const PromptText& prompt,
                                         std::vector<std::size_t> bytes) const {
  TokenizedText result{tokenizer_.encode(prompt)};
  const std::string spelled = detokenize(tokenizer_, result.tokens);
  if (spelled != prompt.text) {
    // The tokenizer has normalized or dropped something, so each part is measured as it spells it.
    std::string parts;
    std::size_t begin = 0;
    const auto add_part = [&](std::size_t end) {
      parts +=
          detokenize(tokenizer_, tokenizer_.encode(slice(prompt, std::exchange(begin, end), end)));
      return parts.size();
    };
    for (std::size_t& byte : bytes) byte = add_part(byte);
    add_part(prompt.text.size());
    result.exact = parts == spelled;
  }
  std::uint32_t token = 0;
  std::size_t token_start = 0;
  for (const std::size_t byte : bytes) {
    for (; token < result.tokens.size(); ++token) {
      const std::size_t size = tokenizer_.piece(result.tokens[token]).size();
      if (token_start + size > byte) break;
      token_start += size;
    }
    result.offsets.push_back({token, spelled.substr(token_start, byte - token_start)});
  }
  return result;
}

/// The template may rewrite what the assistant said, so none of that counts.
Key Splicer::context_at(std::size_t first) const {
  const std::size_t end = end_of_segment(conversation_, first);
  const chat::MessageDelimiter& delimiter =
      *delimiters_.after(conversation_, end - 1, !conversation_.tools.empty());
  if (conversation_.messages[first].role == Role::assistant) return hash_context(delimiter, {});
  return hash_context(delimiter, slice(text_, first_byte(first), starts_[end]));
}

std::optional<std::size_t> Splicer::first_mismatch(std::span<const Segment> segments) const {
  std::size_t first = 0;
  for (const Segment& segment : segments) {
    if (segment.context != context_at(first)) return first;
    first += segment.starts.size();
  }
  return {};
}

Prompt Splicer::join(std::span<const Segment> segments) {
  Prompt prompt;
  const auto add_boundary = [&](std::uint32_t token) {
    prompt.boundaries.push_back(static_cast<std::uint32_t>(prompt.tokens.size()) + token);
  };
  for (const Segment& segment : segments) {
    for (const std::uint32_t start : segment.starts) add_boundary(start);
    prompt.tokens.insert(prompt.tokens.end(), segment.tokens.begin(), segment.tokens.end());
    prompt.replayed += segment.replayed;
    matched_ += segment.starts.size();
  }

  const std::string spill = segments.empty() ? "" : segments.back().spill;
  const std::size_t begin = first_byte(matched_);
  PromptText rest = slice(text_, begin, text_.text.size());
  rest.text.insert(0, spill);
  for (auto& span : rest.literal) span = {span.begin + spill.size(), span.end + spill.size()};
  if (!spill.empty()) rest.literal.insert(rest.literal.begin(), {0, spill.size()});
  std::vector<std::size_t> bytes(starts_.begin() + matched_, starts_.end());
  for (std::size_t& byte : bytes) byte = byte - begin + spill.size();

  rest_ = tokenize(rest, std::move(bytes));
  if (matched_ > 0) rest_.offsets.front().token = 0;
  for (const TokenOffset& offset : rest_.offsets) add_boundary(offset.token);
  prompt.text = detokenize(tokenizer_, prompt.tokens) + rest.text;
  prompt.tokens.insert(prompt.tokens.end(), rest_.tokens.begin(), rest_.tokens.end());
  return prompt;
}

std::optional<NewSegments> Splicer::new_segments(std::span<const Message> messages) const {
  NewSegments added;
  std::uint32_t begin = 0;
  for (std::size_t first = matched_; first < messages.size();) {
    const std::size_t next = end_of_segment(conversation_, first);
    const TokenOffset& end = rest_.offsets[next - matched_];
    const bool cuts_control = !end.spill.empty() && end.token < rest_.tokens.size() &&
                              tokenizer_.is_control(rest_.tokens[end.token]);
    if (!rest_.exact || cuts_control) return {};
    Segment& segment = added.segments.emplace_back(
        Segment{hash_messages(messages.subspan(first, next - first)), context_at(first)});
    segment.tokens.assign(rest_.tokens.begin() + begin, rest_.tokens.begin() + end.token);
    for (; first < next; ++first)
      segment.starts.push_back(rest_.offsets[first - matched_].token - begin);
    segment.spill = end.spill;
    begin = end.token;
  }
  added.header.assign(rest_.tokens.begin() + begin, rest_.tokens.end());
  return added;
}

}  // namespace reprise::transcript
