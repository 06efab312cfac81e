#include "core/engine/cache/conversations.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

namespace reprise::cache {
namespace {

/// Charged for each summary beside its contents. It also bounds the length of a lookup.
constexpr std::size_t kSummaryBytes = 4096;
/// So many tokens make the key of a raw prompt's conversation.
constexpr std::size_t kRawOpening = 16;
/// Unrelated raw prompts often begin with this many equal tokens.
constexpr std::size_t kChanceTokens = 16;
/// Conversations that open alike share a blob, which is rewritten at every turn of any of them.
constexpr std::size_t kSummariesInBlob = 16;
constexpr std::size_t kBlobBytes = 256 << 10;
constexpr const char* kBlobContents = "a list of conversations";

/// A stored summary is its head, a bool, its outline if that bool says so, and its tail.
struct SummaryFormat {
  static void fields(auto& io, binary::Is<Fingerprint> auto& print) {
    Fingerprint::Format::fields(io, print);
  }
  static void fields(auto& io, binary::Is<ResumePointRef> auto& point) {
    io(point.position, point.key);
  }
  static void head(auto& io, binary::Is<ConversationSummary> auto& it) {
    io(it.model.name, it.model.weights, it.model.kv_layout, it.model.numerics);
    io(it.keys, it.tokens, it.prompt_length, it.prompt_digest, it.input_end);
    io.require(!it.keys.empty());
  }
  static void tail(auto& io, binary::Is<ConversationSummary> auto& it) {
    io(it.resume_points, it.branches, it.superseded, it.written, it.saved);
  }
};

std::string_view as_text(std::span<const Token> tokens) {
  return {reinterpret_cast<const char*>(tokens.data()), tokens.size_bytes()};
}

bool same_state(const ModelIdentity& a, const ModelIdentity& b) {
  return a.weights == b.weights && a.kv_layout == b.kv_layout && a.numerics == b.numerics;
}

bool alike_by_tokens(const ConversationSummary& summary, const PromptView& prompt) {
  const std::size_t common = summary.common(prompt.tokens);
  const std::size_t known = std::min(summary.prompt_length, summary.length());
  return common >= known ||
         (common > kChanceTokens && 2 * common > std::min(known, prompt.tokens.size()));
}

bool follows(const ConversationSummary& summary, const PromptView& prompt, std::uint32_t common) {
  return common == summary.length() ||
         (summary.outline && prompt.outline && common >= summary.input_end &&
          prompt.outline->parts > summary.outline->parts());
}

std::size_t progress_of(const ConversationSummary& summary) {
  return summary.outline ? summary.outline->parts() : summary.prompt_length;
}

/// Returns whether another model's turn came after the one of ours that `match` has.
bool took_over(const ConversationSummary& foreign, bool is_newer, const ConversationMatch& match,
               const PromptView& prompt) {
  const ConversationSummary& ours = *match.summary;
  if (match.continued && ours.outline &&
      !(prompt.outline && prompt.outline->has_later_replies(ours))) {
    return false;
  }
  return progress_of(foreign) > progress_of(ours) ||
         (progress_of(foreign) == progress_of(ours) && is_newer && !match.continued);
}

}  // namespace

std::vector<Key> summary_keys(std::span<const Token> prompt, const PromptOutline* outline,
                              const Partition& partition) {
  const auto opening = prompt.first(std::min(kRawOpening, prompt.size()));
  std::vector<Key> keys =
      outline != nullptr
          ? outline->keys
          : std::vector<Key>{KeyBuilder("reprise.raw-turns/1").text(as_text(opening)).finish()};
  for (Key& key : keys) key = partition.scoped(key);
  return keys;
}

ConversationSummary ConversationSummary::of(const ModelIdentity& model, const PromptView& prompt,
                                            std::span<const Token> tokens, std::string_view reply) {
  return {.model = model,
          .keys = std::vector<Key>(prompt.keys.begin(), prompt.keys.end()),
          .tokens = Fingerprint::of(as_text(tokens)),
          .prompt_length = static_cast<std::uint32_t>(prompt.given().size()),
          .prompt_digest = digest(as_text(prompt.given())),
          .input_end = prompt.input_end(),
          .outline = prompt.outline ? prompt.outline->with_reply(reply) : nullptr,
          .partition = prompt.partition};
}

std::uint32_t ConversationSummary::common(std::span<const Token> other) const {
  const auto [bytes, exact] = tokens.overlap(as_text(other));
  const std::uint32_t count = bytes / sizeof(Token);
  const bool shares_prompt = !exact && count < prompt_length && prompt_length <= other.size() &&
                             has_prompt(other.first(prompt_length));
  return shares_prompt ? std::min(prompt_length, length()) : count;
}

bool ConversationSummary::has_prompt(std::span<const Token> prompt) const {
  return prompt.size() == prompt_length && digest(as_text(prompt)) == prompt_digest;
}

std::uint32_t ConversationSummary::last_resume_point(std::uint32_t position) const {
  std::uint32_t best = 0;
  for (const ResumePointRef& point : resume_points) {
    if (point.position <= position) best = std::max(best, point.position);
  }
  return best;
}

std::size_t ConversationSummary::bytes() const {
  return kSummaryBytes + tokens.bytes() + resume_points.size() * sizeof(ResumePointRef) +
         (superseded.size() + written.size()) * sizeof(Key) + (outline ? outline->bytes() : 0);
}

void append_summary(std::vector<std::byte>& bytes, const ConversationSummary& summary) {
  binary::Writer<SummaryFormat> write(bytes);
  SummaryFormat::head(write, summary);
  write(summary.outline != nullptr);
  if (summary.outline) summary.outline->append_to(bytes);
  SummaryFormat::tail(write, summary);
}

std::vector<ConversationSummary> parse_summaries(std::span<const std::byte> bytes,
                                                 const PromptOutline* outline) {
  std::vector<ConversationSummary> summaries;
  binary::Reader<SummaryFormat> read(bytes, kBlobContents);
  while (!read.is_done()) {
    ConversationSummary& summary = summaries.emplace_back();
    SummaryFormat::head(read, summary);
    if (read.next<bool>()) {
      read.require(outline != nullptr);  // Raw prompts have keys of their own.
      std::span<const std::byte> rest = read.rest();
      summary.outline = outline->parse(rest);
      read = {rest, kBlobContents};
    }
    SummaryFormat::tail(read, summary);
  }
  return summaries;
}

ConversationIndex::ConversationIndex(ModelIdentity model, std::size_t max_bytes)
    : model_(std::move(model)), max_bytes_(max_bytes) {}

ConversationMatch ConversationIndex::closest(const PromptView& prompt) const {
  ConversationMatch match{.index_version = version_};
  bool continues_newer = false;
  bool foreign_is_newer = false;
  for (const std::shared_ptr<ConversationSummary>& summary : summaries_) {
    if (summary->partition != prompt.partition) continue;
    const bool belongs = prompt.outline && summary->outline
                             ? prompt.outline->belongs_to(prompt, *summary, is_ours(*summary))
                             : alike_by_tokens(*summary, prompt);
    if (!belongs) continue;
    if (!is_ours(*summary)) {
      if (match.foreign && progress_of(*summary) <= progress_of(*match.foreign)) continue;
      match.foreign = summary;
      foreign_is_newer = !match.summary;
      continue;
    }
    const std::uint32_t common = summary->common(prompt.tokens);
    const bool continued = common == std::min<std::size_t>(summary->length(), prompt.tokens.size());
    // To go on from a turn is no edit of an older branch that happens to share more with it.
    continues_newer = continues_newer || continued;
    if (!match.summary || common > match.common || (common == match.common && continued)) {
      match.summary = summary;
      match.common = common;
      match.continued = continues_newer;
      match.follows = follows(*summary, prompt, common);
    }
  }
  if (match.summary && match.foreign &&
      !took_over(*match.foreign, foreign_is_newer, match, prompt)) {
    match.foreign = nullptr;
  }
  return match;
}

void ConversationIndex::refresh(ConversationMatch& match, const PromptView& prompt) const {
  if (match.index_version != version_) match = closest(prompt);
}

std::vector<std::shared_ptr<ConversationSummary>> ConversationIndex::remember(
    const std::shared_ptr<ConversationSummary>& summary, std::span<const Token> tokens,
    const ConversationSummary* parent) {
  std::vector<std::shared_ptr<ConversationSummary>> replaced;
  summaries_.remove_if([&](const std::shared_ptr<ConversationSummary>& earlier) {
    const bool is_shorter_reply = earlier->prompt_digest == summary->prompt_digest &&
                                  earlier->length() > earlier->prompt_length &&
                                  earlier->length() < tokens.size();
    if (earlier.get() != parent &&
        (is_shorter_reply || !is_continued(*earlier, summary->partition, tokens)))
      return false;
    replaced.push_back(earlier);
    return true;
  });
  summaries_.push_front(summary);
  ++version_;
  trim();
  return replaced;
}

void ConversationIndex::forget(const Partition& partition, std::span<const Token> tokens) {
  summaries_.remove_if(
      [&](const auto& summary) { return is_continued(*summary, partition, tokens); });
  ++version_;
}

bool ConversationIndex::is_wanted(const Key& point) const {
  return std::ranges::any_of(summaries_, [&](const auto& summary) {
    return std::ranges::find(summary->resume_points, point, &ResumePointRef::key) !=
           summary->resume_points.end();
  });
}

bool ConversationIndex::knows(const Key& key) const {
  return std::ranges::any_of(summaries_,
                             [&](const auto& summary) { return summary->keys[0] == key; });
}

Payload ConversationIndex::dump(const Key& key) const {
  std::vector<std::byte> bytes;
  std::size_t count = 0;
  for (const std::shared_ptr<ConversationSummary>& summary : summaries_) {
    if (std::ranges::count(summary->keys, key) == 0) continue;
    append_summary(bytes, *summary);
    if (++count == kSummariesInBlob || bytes.size() > kBlobBytes) break;
  }
  return Payload::of(std::move(bytes));
}

bool ConversationIndex::learn(std::vector<ConversationSummary> stored, const PromptView& prompt,
                              const ConversationMatch& before, double now) {
  bool went_further = false;
  std::list<std::shared_ptr<ConversationSummary>> news;
  for (ConversationSummary& summary : stored) {
    const auto is_it = [&](const std::shared_ptr<ConversationSummary>& other) {
      return other->keys[0] == summary.keys[0] && same_state(other->model, summary.model) &&
             other->tokens.size == summary.tokens.size &&
             other->tokens.blocks == summary.tokens.blocks;
    };
    // The others may be this process's own, and outdated.
    if (knows(summary.keys[0]) && is_ours(summary) &&
        summary.common(prompt.tokens) <= before.common)
      continue;
    if (std::ranges::any_of(summaries_, is_it) || std::ranges::any_of(news, is_it)) continue;
    went_further =
        went_further || (before.continued && before.summary->was_served_here() &&
                         is_ours(summary) && summary.common(prompt.tokens) > before.common);
    summary.partition = prompt.partition;
    summary.known_since = now;
    news.push_back(std::make_shared<ConversationSummary>(std::move(summary)));
  }
  if (news.empty()) return false;
  ++version_;
  summaries_.splice(summaries_.begin(), news);
  trim();
  return went_further;
}

double ConversationIndex::expire(double time) {
  for (; !summaries_.empty() && summaries_.back()->known_since < time; ++version_) {
    summaries_.pop_back();
  }
  return summaries_.empty() ? HUGE_VAL : summaries_.back()->known_since;
}

std::size_t ConversationIndex::bytes() const {
  std::size_t total = 0;
  for (const std::shared_ptr<ConversationSummary>& summary : summaries_) total += summary->bytes();
  return total;
}

bool ConversationIndex::is_ours(const ConversationSummary& summary) const {
  return same_state(summary.model, model_);
}

bool ConversationIndex::is_continued(const ConversationSummary& summary, const Partition& partition,
                                     std::span<const Token> tokens) const {
  return is_ours(summary) && summary.partition == partition &&
         summary.common(tokens) == summary.length();
}

void ConversationIndex::trim() {
  for (std::size_t total = bytes(); total > max_bytes_ && summaries_.size() > 1;) {
    total -= summaries_.back()->bytes();
    summaries_.pop_back();
  }
}

}  // namespace reprise::cache
