#include "core/chat/transcript/transcript_match.hpp"

#include <algorithm>
#include <bit>

#include "core/chat/transcript/echo.hpp"

namespace reprise::transcript {
namespace {

/// Tool lists that are remembered for one system prompt and first message.
constexpr std::size_t kMaxOpenings = 8;

/// Adds the closer, less the control tokens at its start that the model has written itself.
void close_reply(const Tokenizer& tokenizer, const std::string& closer, Segment& reply) {
  const std::vector<Token> tokens = tokenizer.encode({closer});
  const auto text = std::ranges::find_if_not(
      tokens, [&](const Token token) { return tokenizer.is_control(token); });
  auto written = std::min<std::ptrdiff_t>(text - tokens.begin(), reply.replayed);
  while (!std::equal(reply.tokens.end() - written, reply.tokens.end(), tokens.begin())) --written;
  reply.tokens.insert(reply.tokens.end(), tokens.begin() + written, tokens.end());
}

/// What the template writes after all that the model writes itself.
std::optional<std::string> closer_after(const chat::MessageDelimiter& delimiter,
                                        const Message& reply, const ReplySyntax& syntax,
                                        const Tokenizer& tokenizer) {
  if (reply.tool_calls.empty())
    return delimiter.whole_closer ? std::optional(delimiter.closer) : std::nullopt;
  return closer_after_calls(delimiter.closer, syntax, tokenizer);
}

Key list_key(const Key& root, const Key& tools) {
  return KeyBuilder("reprise history tool list").key(root).key(tools).finish();
}

/// The list in the spelling that it was first sent in.
std::optional<ToolList> find_list(TranscriptCursor& cursor, const Key& root, const Key& tools) {
  if (tools == Key{}) return ToolList();
  const std::vector<std::string> definitions = cursor.find_texts(list_key(root, tools));
  const auto is_json = [](const std::string& text) { return reply::try_parse(text).has_value(); };
  if (definitions.empty() || !std::ranges::all_of(definitions, is_json)) return {};
  return ToolList::of(definitions);
}

/// Counts the messages up to and with the last reply; all of them, if a reply is to be continued.
std::size_t replied_up_to(const Conversation& conversation) {
  const std::vector<Message>& all = conversation.messages;
  if (conversation.reply_start) return all.size();
  return all.rend() - std::ranges::find(all.rbegin(), all.rend(), Role::assistant, &Message::role);
}

/// A snapshot is filed under its first `count` messages, the largest power of two that it has. So
/// a conversation keeps replacing a few blobs, and is told apart from all but its late branches.
/// The key leaves out what clients spell differently from turn to turn.
Key snapshot_key(const Key& root, std::span<const Message> messages, std::size_t count) {
  KeyBuilder key("reprise history snapshot/1");
  key.key(root);
  for (const Message& message : messages.first(count)) {
    key.text(role_name(message.role)).text(transcript::trim(message.content));
    for (const ToolCall& call : message.tool_calls) key.text(call.name);
  }
  return key.finish();
}

/// Returns the snapshots of the request that gave the last reply. If that was not written, or the
/// conversation has been cut back, an earlier or a later one still has most of it.
std::vector<std::shared_ptr<const Snapshot>> snapshots_for(TranscriptStore& store, const Key& root,
                                                           const Conversation& conversation) {
  const std::size_t replied = replied_up_to(conversation);
  const std::size_t count = std::bit_floor(conversation.reply_start ? replied : replied - 1);
  for (const std::size_t each : {count, count / 2, count * 2}) {
    if (each == 0 || each > conversation.messages.size()) continue;
    auto snapshots = store.find_snapshots(snapshot_key(root, conversation.messages, each));
    if (!snapshots.empty()) return snapshots;
  }
  return {};
}

/// One pass down the tree, with one list of tools in the opening.
class TranscriptWalk {
 public:
  TranscriptWalk(const MatchContext& context, const NodeSources& sources, const Key& root,
                 const Conversation& conversation, const ToolList& opening)
      : context_(context),
        root_(root),
        conversation_(conversation),
        match_{{sources, KeyBuilder("reprise history root").key(root).key(opening.key).finish()},
               ToolLog(opening)},
        replied_(replied_up_to(conversation)) {
    for (std::size_t index = 0; index < conversation.messages.size(); ++index) {
      if (conversation.messages[index].role != Role::assistant) match_.last_input = index;
    }
  }

  TranscriptMatch up_to(std::size_t limit, const ToolList& wanted) && {
    while (match_.matched < limit && follow(wanted)) {
    }
    match_.has_all_replies = match_.matched >= std::min(replied_, limit);
    match_.tools_before = match_.tools.current().key;
    if (match_.tools_before != wanted.key) change_tools(match_.last_input, wanted);
    keep_list(match_.tools.opening());
    return std::move(match_);
  }

 private:
  bool follow(const ToolList& wanted) {
    const std::size_t first = match_.matched;
    const std::size_t end = end_of_segment(conversation_, first);
    const chat::MessageDelimiter* delimiter =
        context_.delimiters.after(conversation_, end - 1, !match_.tools.opening().tools.empty());
    if (delimiter == nullptr) return false;
    const bool is_reply = conversation_.messages[first].role == Role::assistant;
    const Key messages =
        hash_messages(std::span(conversation_.messages).subspan(first, end - first));
    if (first >= replied_) match_.cursor.stop_fetching();  // The template gives new input as well.
    const Segment* segment = match_.cursor.peek(messages);
    if (segment == nullptr || segment->starts.size() != end - first ||
        (is_reply && segment->context != hash_context(*delimiter, {}))) {
      return is_reply && follow_echo(messages, *delimiter);
    }
    // The newest input is where a change of tools must show.
    if (end - 1 == match_.last_input && segment->tools != wanted.key) return false;
    if (!is_reply && segment->tools != match_.tools.current().key) {
      const auto list =
          segment->tools == wanted.key ? wanted : find_list(match_.cursor, root_, segment->tools);
      if (!list) return false;
      change_tools(end - 1, *list);
    }
    add(*segment);
    match_.cursor.follow();
    return true;
  }

  bool follow_echo(const Key& messages, const chat::MessageDelimiter& delimiter) {
    const Message& message = conversation_.messages[match_.matched];
    const auto closer = closer_after(delimiter, message, context_.syntax, context_.tokenizer);
    if (!closer || (context_.shows_speakers && !message.name.empty())) return false;
    // The schemas are those that the reply was written for.
    const std::vector<std::string>& tools = match_.tools.current().definitions;
    for (const Key& form : echo_forms(message, context_.syntax.think, tools)) {
      std::optional<Segment> segment = match_.cursor.find_reply(form);
      if (!segment) continue;
      segment->messages = messages;
      segment->context = hash_context(delimiter, {});
      segment->starts = {0};
      close_reply(context_.tokenizer, *closer, *segment);
      add(*segment);
      // Recorded alone, so that the segments after it are found whichever way it is spelled next
      // time, and so that a later reply with the same text does not take its place.
      match_.cursor.extend({std::move(*segment)});
      return true;
    }
    return false;
  }

  void add(const Segment& segment) {
    match_.segments.push_back(segment);
    match_.matched += segment.starts.size();
  }

  void keep_list(const ToolList& list) {
    if (!list.tools.empty()) match_.cursor.keep_texts(list_key(root_, list.key), list.definitions);
  }

  void change_tools(std::size_t message, const ToolList& list) {
    keep_list(list);
    std::string notice = match_.tools.advance(list);
    if (!notice.empty()) match_.notices[message] = std::move(notice);
  }

  const MatchContext& context_;
  const Key& root_;
  const Conversation& conversation_;
  TranscriptMatch match_;
  std::size_t replied_;
};

/// Counts the messages up to and with the last sampled reply.
std::size_t sampled_up_to(const TranscriptMatch& found) {
  std::size_t matched = 0;
  std::size_t reach = 0;
  for (const Segment& segment : found.segments) {
    matched += segment.starts.size();
    if (segment.said) reach = matched;
  }
  return reach;
}

std::string as_text(const Key& key) { return {key.begin(), key.end()}; }

/// What every attempt to match one request starts from, so that it is parsed and hashed once.
struct MatchRequest {
  const Key& root;
  const Conversation& conversation;
  std::size_t limit = 0;
  ToolList tools;
  Key openings{};
};

/// Tries the request's own tools in the opening, and then each list that this opening has had.
TranscriptMatch best_match(const MatchContext& context, const NodeSources& sources,
                           const MatchRequest& request) {
  const auto& [root, conversation, limit, tools, openings] = request;
  TranscriptCursor lookups(sources, root);
  ToolList wanted = tools;
  if (!wanted.tools.empty()) {
    auto first_spelling = lookups.find_texts(list_key(root, wanted.key));
    if (first_spelling.size() == wanted.tools.size())
      wanted.definitions = std::move(first_spelling);
  }
  TranscriptMatch best =
      TranscriptWalk(context, sources, root, conversation, wanted).up_to(limit, wanted);

  const auto unknown = std::span(conversation.messages).subspan(sampled_up_to(best));
  if (limit > 0 && std::ranges::count(unknown, Role::assistant, &Message::role) > 0) {
    for (const std::string& other : lookups.find_texts(openings)) {
      Key key{};
      std::copy_n(other.begin(), std::min(other.size(), key.size()), key.begin());
      const auto opening = key == wanted.key ? std::nullopt : find_list(lookups, root, key);
      if (!opening) continue;
      // Told later of a tool that has come or gone, a model calls the others less well too.
      if (!context.appends_tools && !wanted.tools.empty() && !opening->has_names_of(wanted))
        continue;
      TranscriptMatch found =
          TranscriptWalk(context, sources, root, conversation, *opening).up_to(limit, wanted);
      if (sampled_up_to(found) > sampled_up_to(best)) best = std::move(found);
    }
  }
  // The list that `remember_opening_tools` will add to must be in memory by then.
  if (best.tools.opening().key != Key{}) lookups.find_texts(openings);
  return best;
}

/// Tries memory alone, then each snapshot, and then the tiers node by node.
TranscriptMatch match_from_any_source(const MatchContext& context, const MatchRequest& request) {
  const Conversation& conversation = request.conversation;
  TranscriptStore& store = context.store;
  const auto from = [&](std::shared_ptr<const Snapshot> snapshot, bool fetches) {
    return best_match(context, {&store, std::move(snapshot), fetches}, request);
  };
  if (replied_up_to(conversation) == 0 || !store.has_tiers()) return from(nullptr, true);
  if (TranscriptMatch own = from(nullptr, false); own.has_all_replies) return own;

  // Whoever gave the last reply decides the tokens before it, so its nodes outrank our own.
  std::vector<std::shared_ptr<const Snapshot>> choices =
      snapshots_for(store, request.root, conversation);
  choices.emplace_back();
  std::optional<TranscriptMatch> best;
  for (std::shared_ptr<const Snapshot>& snapshot : choices) {
    TranscriptMatch found = from(std::move(snapshot), true);
    if (found.has_all_replies) return found;
    if (!best || sampled_up_to(found) > sampled_up_to(*best)) best = std::move(found);
  }
  return std::move(best).value();
}

}  // namespace

TranscriptMatch match_transcript(const MatchContext& context, const Key& root,
                                 const Conversation& conversation, std::size_t limit) {
  const auto& messages = conversation.messages;
  const std::size_t opening_end = messages.empty() ? 0 : end_of_segment(conversation, 0);
  // An opening alone is a new conversation, which gets today's date and not an earlier one's.
  if (opening_end == messages.size() && !conversation.reply_start) limit = 0;
  const Key openings = KeyBuilder("reprise history openings")
                           .key(root)
                           .key(hash_messages(std::span(messages).first(opening_end)))
                           .finish();
  TranscriptMatch best = match_from_any_source(
      context, {root, conversation, limit, ToolList::of(conversation.tools), openings});
  best.openings = openings;
  best.snapshot = snapshot_key(root, messages, std::bit_floor(messages.size()));
  return best;
}

void remember_opening_tools(TranscriptCursor& cursor, const Key& openings, const Key& tools) {
  if (tools == Key{}) return;
  std::vector<std::string> lists = cursor.find_texts(openings);
  std::erase(lists, as_text(tools));
  lists.insert(lists.begin(), as_text(tools));
  lists.resize(std::min(lists.size(), kMaxOpenings));
  cursor.keep_texts(openings, std::move(lists));
}

}  // namespace reprise::transcript
