#include "core/chat/transcript/splice.hpp"

namespace reprise::transcript {

Splice::Splice(const Tokenizer& tokenizer, const Seams& seams, const Conversation& conversation,
               PromptText text, std::vector<std::size_t> starts)
    : tokenizer_(tokenizer),
      seams_(seams),
      conversation_(conversation),
      text_(std::move(text)),
      starts_(std::move(starts)) {}

/// The template may rewrite what the assistant said, so none of that counts.
Key Splice::context_at(std::size_t first) const {
  const std::size_t end = end_of_turn(conversation_, first);
  const Seam& seam = *seams_.after(conversation_, end - 1, !conversation_.tools.empty());
  if (conversation_.messages[first].role == Role::assistant) return context_of(seam, {});
  return context_of(seam, slice(text_, first_byte(first), starts_[end]));
}

std::optional<std::size_t> Splice::first_misfit(std::span<const Segment> turns) const {
  std::size_t first = 0;
  for (const Segment& turn : turns) {
    if (turn.context != context_at(first)) return first;
    first += turn.starts.size();
  }
  return {};
}

Prompt Splice::join(std::span<const Segment> turns) {
  Prompt prompt;
  const auto add_boundary = [&](std::uint32_t token) {
    prompt.boundaries.push_back(static_cast<std::uint32_t>(prompt.tokens.size()) + token);
  };
  for (const Segment& turn : turns) {
    for (const std::uint32_t start : turn.starts) add_boundary(start);
    prompt.tokens.insert(prompt.tokens.end(), turn.tokens.begin(), turn.tokens.end());
    prompt.replayed += turn.replayed;
    done_ += turn.starts.size();
  }

  const std::string spill = turns.empty() ? "" : turns.back().spill;
  const std::size_t begin = first_byte(done_);
  PromptText rest = slice(text_, begin, text_.text.size());
  rest.text.insert(0, spill);
  for (auto& span : rest.literal) span = {span.begin + spill.size(), span.end + spill.size()};
  if (!spill.empty()) rest.literal.insert(rest.literal.begin(), {0, spill.size()});
  std::vector<std::size_t> bytes(starts_.begin() + done_, starts_.end());
  for (std::size_t& byte : bytes) byte = byte - begin + spill.size();

  rest_ = encode_with_places(tokenizer_, rest, std::move(bytes));
  if (done_ > 0) rest_.places.front().token = 0;
  for (const Encoded::Place& place : rest_.places) add_boundary(place.token);
  prompt.text = spell(tokenizer_, prompt.tokens) + rest.text;
  prompt.tokens.insert(prompt.tokens.end(), rest_.tokens.begin(), rest_.tokens.end());
  return prompt;
}

std::optional<Splice::Rest> Splice::cut_rest(std::span<const Message> messages) const {
  Rest rest;
  std::uint32_t begin = 0;
  for (std::size_t first = done_; first < messages.size();) {
    const std::size_t next = end_of_turn(conversation_, first);
    const Encoded::Place& end = rest_.places[next - done_];
    const bool cuts_control = !end.spill.empty() && end.token < rest_.tokens.size() &&
                              tokenizer_.is_control(rest_.tokens[end.token]);
    if (!rest_.exact || cuts_control) return {};
    Segment& turn = rest.turns.emplace_back(
        Segment{digest(messages.subspan(first, next - first)), context_at(first)});
    turn.tokens.assign(rest_.tokens.begin() + begin, rest_.tokens.begin() + end.token);
    for (; first < next; ++first) turn.starts.push_back(rest_.places[first - done_].token - begin);
    turn.spill = end.spill;
    begin = end.token;
  }
  rest.header.assign(rest_.tokens.begin() + begin, rest_.tokens.end());
  return rest;
}

}  // namespace reprise::transcript
