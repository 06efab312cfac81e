#include "core/chat/transcript/recall.hpp"

#include <algorithm>
#include <bit>

#include "core/chat/transcript/echo.hpp"
#include "core/chat/transcript/layout.hpp"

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
std::optional<std::string> closer_after(const Seam& seam, const Message& reply,
                                        const CallSyntax& calls) {
  if (reply.tool_calls.empty())
    return seam.whole_closer ? std::optional(seam.closer) : std::nullopt;
  const std::string end = calls.close.empty() ? "}" : calls.close;
  const std::size_t place = seam.closer.rfind(end);
  if (place == std::string::npos) return {};
  return seam.closer.substr(place + end.size());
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

/// The messages up to and with the last reply; all of them, if a reply is to be continued.
std::size_t replied_up_to(const Conversation& conversation) {
  const std::vector<Message>& all = conversation.messages;
  if (conversation.prefill) return all.size();
  return all.rend() - std::ranges::find(all.rbegin(), all.rend(), Role::assistant, &Message::role);
}

/// A snapshot is filed under its first `count` messages, the largest power of two that it has. So
/// a conversation keeps replacing a few blobs, and is told apart from all but its late branches.
/// The key leaves out what clients spell differently from turn to turn.
Key snapshot_key(const Key& root, std::span<const Message> messages, std::size_t count) {
  KeyBuilder key("reprise history snapshot/1");
  key.key(root);
  for (const Message& message : messages.first(count)) {
    key.text(role_name(message.role)).text(trim(message.content));
    for (const ToolCall& call : message.tool_calls) key.text(call.name);
  }
  return key.finish();
}

/// Those of the turn that gave the last reply. If that was not written, or the conversation has
/// been cut back, an earlier or a later one still has most of it.
std::vector<std::shared_ptr<const Snapshot>> snapshots_for(TranscriptStore& records,
                                                           const Key& root,
                                                           const Conversation& conversation) {
  const std::size_t replied = replied_up_to(conversation);
  const std::size_t count = std::bit_floor(conversation.prefill ? replied : replied - 1);
  for (const std::size_t each : {count, count / 2, count * 2}) {
    if (each == 0 || each > conversation.messages.size()) continue;
    auto snapshots = records.find_snapshots(snapshot_key(root, conversation.messages, each));
    if (!snapshots.empty()) return snapshots;
  }
  return {};
}

class Walk {
 public:
  Walk(const Setting& setting, const Sources& sources, const Key& root,
       const Conversation& conversation, const ToolList& opening)
      : setting_(setting),
        root_(root),
        conversation_(conversation),
        found_{{sources, KeyBuilder("reprise history root").key(root).key(opening.key).finish()},
               ToolLog(opening)},
        replied_(replied_up_to(conversation)) {
    for (std::size_t index = 0; index < conversation.messages.size(); ++index) {
      if (conversation.messages[index].role != Role::assistant) found_.change = index;
    }
  }

  TranscriptMatch up_to(std::size_t limit, const ToolList& wanted) && {
    while (found_.done < limit && follow(wanted)) {
    }
    found_.has_all_replies = found_.done >= std::min(replied_, limit);
    found_.tools_before = found_.tools.current().key;
    if (found_.tools_before != wanted.key) tell(found_.change, wanted);
    keep(found_.tools.opening());
    return std::move(found_);
  }

 private:
  bool follow(const ToolList& wanted) {
    const std::size_t first = found_.done;
    const std::size_t end = end_of_turn(conversation_, first);
    const Seam* seam =
        setting_.seams.after(conversation_, end - 1, !found_.tools.opening().tools.empty());
    if (seam == nullptr) return false;
    const bool is_reply = conversation_.messages[first].role == Role::assistant;
    const Key messages = digest(std::span(conversation_.messages).subspan(first, end - first));
    if (first >= replied_) found_.cursor.stop_asking();  // The template gives new input as well.
    const Segment* turn = found_.cursor.peek(messages);
    if (turn == nullptr || turn->starts.size() != end - first ||
        (is_reply && turn->context != context_of(*seam, {}))) {
      return is_reply && follow_echo(messages, *seam);
    }
    // The newest input is where a change of tools must show.
    if (end - 1 == found_.change && turn->tools != wanted.key) return false;
    if (!is_reply && turn->tools != found_.tools.current().key) {
      const auto list =
          turn->tools == wanted.key ? wanted : find_list(found_.cursor, root_, turn->tools);
      if (!list) return false;
      tell(end - 1, *list);
    }
    add(*turn);
    found_.cursor.follow();
    return true;
  }

  bool follow_echo(const Key& messages, const Seam& seam) {
    const Message& message = conversation_.messages[found_.done];
    const auto closer = closer_after(seam, message, setting_.syntax.calls);
    if (!closer || (setting_.shows_speakers && !message.name.empty())) return false;
    // The schemas are those that the reply was written for.
    const std::vector<std::string>& tools = found_.tools.current().definitions;
    for (const Key& form : echo_forms(message, setting_.syntax.think, tools)) {
      std::optional<Segment> turn = found_.cursor.find_reply(form);
      if (!turn) continue;
      turn->messages = messages;
      turn->context = context_of(seam, {});
      turn->starts = {0};
      close_reply(setting_.tokenizer, *closer, *turn);
      add(*turn);
      // Recorded alone, so that the turns after it are found whichever way it is spelled next time,
      // and so that a later reply with the same text does not take its place.
      found_.cursor.extend({std::move(*turn)});
      return true;
    }
    return false;
  }

  void add(const Segment& turn) {
    found_.turns.push_back(turn);
    found_.done += turn.starts.size();
  }

  void keep(const ToolList& list) {
    if (!list.tools.empty()) found_.cursor.keep_texts(list_key(root_, list.key), list.definitions);
  }

  void tell(std::size_t message, const ToolList& list) {
    keep(list);
    std::string notice = found_.tools.advance(list);
    if (!notice.empty()) found_.notices[message] = std::move(notice);
  }

  const Setting& setting_;
  const Key& root_;
  const Conversation& conversation_;
  TranscriptMatch found_;
  std::size_t replied_;
};

/// The messages up to and with the last sampled reply.
std::size_t reach_of(const TranscriptMatch& found) {
  std::size_t done = 0;
  std::size_t reach = 0;
  for (const Segment& turn : found.turns) {
    done += turn.starts.size();
    if (turn.said) reach = done;
  }
  return reach;
}

std::string as_text(const Key& key) { return {key.begin(), key.end()}; }

TranscriptMatch recall_from(const Setting& setting, const Sources& sources, const Key& root,
                            const Conversation& conversation, std::size_t limit) {
  const auto& messages = conversation.messages;
  const std::size_t opening_end = messages.empty() ? 0 : end_of_turn(conversation, 0);
  // An opening alone is a new conversation, which gets today's date and not an earlier one's.
  if (opening_end == messages.size() && !conversation.prefill) limit = 0;
  const Key openings = KeyBuilder("reprise history openings")
                           .key(root)
                           .key(digest(std::span(messages).first(opening_end)))
                           .finish();
  TranscriptCursor lookups(sources, root);
  ToolList wanted = ToolList::of(conversation.tools);
  if (!wanted.tools.empty()) {
    auto first_spelling = lookups.find_texts(list_key(root, wanted.key));
    if (first_spelling.size() == wanted.tools.size())
      wanted.definitions = std::move(first_spelling);
  }
  TranscriptMatch best = Walk(setting, sources, root, conversation, wanted).up_to(limit, wanted);

  const auto unknown = std::span(messages).subspan(reach_of(best));
  if (limit > 0 && std::ranges::count(unknown, Role::assistant, &Message::role) > 0) {
    for (const std::string& other : lookups.find_texts(openings)) {
      Key key{};
      std::copy_n(other.begin(), std::min(other.size(), key.size()), key.begin());
      const auto opening = key == wanted.key ? std::nullopt : find_list(lookups, root, key);
      if (!opening) continue;
      // Told later of a tool that has come or gone, a model calls the others less well too.
      if (!setting.appends_tools && !wanted.tools.empty() && !opening->has_names_of(wanted))
        continue;
      TranscriptMatch found =
          Walk(setting, sources, root, conversation, *opening).up_to(limit, wanted);
      if (reach_of(found) > reach_of(best)) best = std::move(found);
    }
  }
  // The list that `file_opening` will add to must be in memory by then.
  if (best.tools.opening().key != Key{}) lookups.find_texts(openings);
  best.openings = openings;
  best.snapshot = snapshot_key(root, messages, std::bit_floor(messages.size()));
  return best;
}

}  // namespace

TranscriptMatch recall(const Setting& setting, const Key& root, const Conversation& conversation,
                       std::size_t limit) {
  TranscriptStore& records = setting.records;
  const auto from = [&](std::shared_ptr<const Snapshot> snapshot, bool asks_tiers) {
    return recall_from(setting, {&records, std::move(snapshot), asks_tiers}, root, conversation,
                       limit);
  };
  if (replied_up_to(conversation) == 0 || !records.has_tiers()) return from(nullptr, true);
  if (TranscriptMatch own = from(nullptr, false); own.has_all_replies) return own;

  // Whoever gave the last reply decides the tokens before it, so its records outrank our own.
  std::vector<std::shared_ptr<const Snapshot>> choices = snapshots_for(records, root, conversation);
  choices.emplace_back();
  std::optional<TranscriptMatch> best;
  for (std::shared_ptr<const Snapshot>& snapshot : choices) {
    TranscriptMatch found = from(std::move(snapshot), true);
    if (found.has_all_replies) return found;
    if (!best || reach_of(found) > reach_of(*best)) best = std::move(found);
  }
  return std::move(best).value();
}

void file_opening(TranscriptCursor& cursor, const Key& openings, const Key& tools) {
  if (tools == Key{}) return;
  std::vector<std::string> lists = cursor.find_texts(openings);
  std::erase(lists, as_text(tools));
  lists.insert(lists.begin(), as_text(tools));
  lists.resize(std::min(lists.size(), kMaxOpenings));
  cursor.keep_texts(openings, std::move(lists));
}

}  // namespace reprise::transcript
