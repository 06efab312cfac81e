// Reads a reply that is a row of messages, HEADER<|message|>BODY END<|start|>HEADER..., where a
// header says what its body is. A format says how; this class copes with what models get wrong:
//
//   The model writes                         The client gets
//   a header where a message has not ended   the message so far, and then the next
//   a header that has no <|message|>         its words, less the usual ones, as a body; or, from a
//                                              brace on, the arguments of its call
//   reasoning after text or a call           text, since reasoning must come first
//   a call that is refused or malformed      its header's words and its body, as text
#pragma once

#include <algorithm>
#include <reprise/reply_trials.hpp>
#include <utility>

namespace reprise::reply_formats {

inline constexpr std::string_view kRecipient = "to=";

/// What stands before a message's body.
class Header {
 public:
  void add(sdk::ReplyPiece piece) {
    size_ += piece.text.size();
    if (piece.token < 0) return void(words_ += piece.text);
    words_ += ' ';
    tokens_.emplace_back(piece.text, words_.size());
  }

  /// The bytes that the model has written for it.
  std::size_t size() const { return size_; }
  /// With a space for each token, so that no template takes them for markup when they come back.
  std::string_view words() const { return sdk::trials::bare(words_); }
  /// The white space after those words.
  std::string_view last_spaces() const {
    return std::string_view(words_).substr(words_.find_last_not_of(sdk::trials::kBlank) + 1);
  }

  /// The word after the last "to="; or empty.
  std::string_view recipient() const {
    const std::size_t label = words_.rfind(kRecipient);
    if (label == words_.npos) return {};
    const std::string_view rest = std::string_view(words_).substr(label + kRecipient.size());
    return rest.substr(0, rest.find_first_of(sdk::trials::kBlank));
  }

  /// The words after the last such token; or empty.
  std::string_view after_last(std::string_view token) const {
    const auto found = std::ranges::find(tokens_.rbegin(), tokens_.rend(), token, &Placed::first);
    if (found == tokens_.rend()) return {};
    return sdk::trials::bare(std::string_view(words_).substr(found->second));
  }

 private:
  using Placed = std::pair<std::string, std::size_t>;  ///< A token, and where its words start.

  std::string words_;
  std::vector<Placed> tokens_;
  std::size_t size_ = 0;
};

class MessageReader : public sdk::ReplyReader {
 public:
  void read(sdk::ReplyPiece piece, sdk::ReplyParts parts) final {
    if (!aside_.empty()) since_aside_ += piece.text.size();
    if (piece.is(end_) || piece.is("<|start|>")) return end_message(false, parts);
    if (body_ == Body::reasoning && piece.token < 0) return reason(piece.text, parts);
    if (held_.starts_with(kRecipient)) {
      const std::string recipient = std::exchange(held_, {});
      end_message(false, parts);
      header_.add({recipient});
    }
    give(std::exchange(held_, {}), parts);
    if (body_ && piece.is("<|channel|>")) end_message(false, parts);
    if (body_) return give(piece.text, parts);
    if (piece.is("<|message|>")) return begin_body(address(header_), parts);
    if (piece.text == "{" && header_.size() < kLongestHeader) {
      if (const Address to = address(header_); to.body == Body::arguments) {
        begin_body(to, parts);
        return give(piece.text, parts);
      }
    }
    const bool was_short = header_.size() < kLongestHeader;
    header_.add(piece);
    if (was_short && header_.size() >= kLongestHeader) take_header_as_body(false, parts);
  }

  void finish(bool cut_off, sdk::ReplyParts parts) final {
    end_message(cut_off, parts);
    settle_aside(Body::text, parts);
  }

  std::size_t undecided() const noexcept final {
    if (!aside_.empty()) return since_aside_;
    return !body_ ? header_.size() : has_answer_ ? held_.size() : 0;
  }

 protected:
  enum class Body {
    reasoning,
    text,
    /// It waits for the next message: it is reasoning before reasoning or text, and else text.
    aside,
    arguments,  ///< A JSON object.
    markup      ///< Calls for the host to read.
  };

  struct Address {
    Body body = Body::text;
    std::string tool;  ///< For arguments.
  };

  /// `end` is the token that ends a message, and `usual` the words of headers that say nothing
  /// else.
  MessageReader(const sdk::ReplySetup& setup, std::string_view end,
                std::vector<std::string_view> usual)
      : end_(end), usual_(std::move(usual)) {
    if (setup.start == REPRISE_REPLY_IN_REASONING) body_ = Body::reasoning;
  }

  virtual Address address(const Header& header) const = 0;

 private:
  /// Room for a tool's name and the rest. Beyond it, the model has gone on without a marker.
  static constexpr std::size_t kLongestHeader = 384;

  /// Holds back what may be the recipient of a header that starts with no token.
  void reason(std::string_view character, sdk::ReplyParts parts) {
    const bool goes_on =
        held_.size() < kRecipient.size()
            ? kRecipient.substr(held_.size()).starts_with(character)
            : held_.size() < kLongestHeader && !sdk::trials::bare(character).empty();
    if (!goes_on) give(std::exchange(held_, {}), parts);
    if (goes_on || kRecipient.starts_with(character)) return void(held_ += character);
    give(character, parts);
  }

  void begin_body(const Address& to, sdk::ReplyParts parts) {
    const bool is_call = to.body == Body::arguments || to.body == Body::markup;
    if (to.body != Body::aside) settle_aside(is_call ? Body::text : Body::reasoning, parts);
    body_ = to.body;
    starts_message_ = true;
    has_answer_ = has_answer_ || is_call;
    if (to.body != Body::arguments) return;
    call_ = std::string(less_usual(header_.words())) + ' ';
    has_arguments_ = false;
    if (parts.start_call(to.tool)) return;
    body_ = Body::text;
    give(call_, parts);
  }

  void give(std::string_view text, sdk::ReplyParts parts) {
    if (text.empty()) return;
    const bool starts = std::exchange(starts_message_, false);
    if (body_ == Body::arguments) {
      call_ += text;
      has_arguments_ = has_arguments_ || !sdk::trials::bare(text).empty();
      parts.arguments(text);
    } else if (body_ == Body::markup) {
      parts.call_markup(text);
    } else if (body_ == Body::aside) {
      if (aside_.empty()) since_aside_ = std::max(text.size(), starts ? header_.size() : 0);
      aside_.append(starts && !aside_.empty() ? kParagraph : "").append(text);
    } else {
      say(body_ == Body::reasoning, starts, text, parts);
    }
  }

  void say(bool reasons, bool starts_message, std::string_view text, sdk::ReplyParts parts) {
    if (reasons && !has_answer_) {
      if (std::exchange(has_reasoning_, true) && starts_message) parts.reasoning(kParagraph);
      return parts.reasoning(text);
    }
    has_answer_ = true;
    if (std::exchange(has_text_, true) && starts_message) parts.text(kParagraph);
    parts.text(text);
  }

  void settle_aside(Body as, sdk::ReplyParts parts) {
    if (!aside_.empty()) say(as == Body::reasoning, true, std::exchange(aside_, {}), parts);
  }

  std::string_view less_usual(std::string_view words) const {
    while (!words.empty()) {
      const std::string_view word = words.substr(0, words.find_first_of(sdk::trials::kBlank));
      if (std::ranges::count(usual_, word) == 0) break;
      words = sdk::trials::bare(words.substr(word.size()));
    }
    return words;
  }

  void take_header_as_body(bool cut_off, sdk::ReplyParts parts) {
    const std::string_view rest = less_usual(header_.words());
    const auto starts_so = [&](std::string_view word) { return word.starts_with(rest); };
    if (rest.empty() || (cut_off && std::ranges::any_of(usual_, starts_so))) return;
    const Body body = address(header_).body;
    begin_body({body == Body::arguments || body == Body::markup ? Body::aside : body}, parts);
    give(rest, parts);
    give(header_.last_spaces(), parts);
  }

  void end_message(bool cut_off, sdk::ReplyParts parts) {
    give(std::exchange(held_, {}), parts);
    if (!body_) take_header_as_body(cut_off, parts);
    if (body_ == Body::markup && !starts_message_) parts.end_call_markup(cut_off);
    if (body_ == Body::arguments) end_call(cut_off, parts);
    body_.reset();
    header_ = {};
  }

  void end_call(bool cut_off, sdk::ReplyParts parts) {
    if (cut_off) {
      parts.abandon_call();
    } else {
      if (!has_arguments_) parts.arguments("{}");
      if (parts.end_call()) return;
    }
    say(false, true, call_, parts);
  }

  static constexpr std::string_view kParagraph = "\n\n";

  std::string_view end_;
  std::vector<std::string_view> usual_;
  Header header_;
  std::optional<Body> body_;  ///< Nothing while the header is being read.
  bool starts_message_ = false;
  bool has_reasoning_ = false;
  bool has_text_ = false;
  bool has_answer_ = false;  ///< Text or a call.
  bool has_arguments_ = false;
  std::string call_;  ///< All of it, in case it has to be given as text.
  std::string held_;  ///< The end of the reasoning.
  std::string aside_;
  std::size_t since_aside_ = 0;  ///< The bytes that have been read from its start on.
};

}  // namespace reprise::reply_formats
