// A reply format with a reader of its own, in the manner of Harmony: each part of a reply is a
// message, HEADER<|message|>BODY<|end|>, whose header names a channel or a recipient. Its option
// `fault` breaks it in one way or another.
#include <atomic>
#include <reprise/reply_trials.hpp>
#include <utility>

namespace {

using namespace reprise::sdk;

constexpr std::string_view kRecipient = "to=functions.";
constexpr std::string_view kNextMessage = "<|start|>assistant";

class ChannelReader : public ReplyReader {
 public:
  ChannelReader(std::string fault, bool in_reasoning)
      : fault_(std::move(fault)), state_(in_reasoning ? State::reasoning : State::header) {}

  void read(ReplyPiece piece, ReplyParts parts) override {
    if (fault_ == "throws" && piece.text == "!") throw Failure("it met a bang");
    if (state_ == State::header) {
      written_ += piece.text;
      if (piece.is("<|message|>")) begin_body(parts);
    } else if (piece.is("<|end|>")) {
      end_body(true, parts);
    } else if (state_ == State::call) {
      written_ += piece.text;
      parts.arguments(piece.text);
    } else if (state_ == State::reasoning) {
      parts.reasoning(piece.text);
    } else {
      give_text(piece, parts);
    }
  }

  void finish(bool cut_off, ReplyParts parts) override {
    if (state_ != State::header) return end_body(!cut_off, parts);
    if (written_ != kNextMessage && fault_ != "drops headers") parts.text(written_);
  }

  std::size_t undecided() const noexcept override {
    return state_ == State::header ? written_.size() : 0;
  }

 private:
  enum class State { header, reasoning, text, call };

  void give_text(ReplyPiece piece, ReplyParts parts) const {
    static std::atomic<unsigned> seen = 0;
    if (fault_ == "remembers" && piece.text == "g" && ++seen > 100) parts.warn("again");
    if (fault_ == "cuts at bars" && piece.token < 0 && piece.text == "|") return;
    parts.text(fault_ == "splits characters" && piece.text == "😀" ? "\xF0" : piece.text);
  }

  void begin_body(ReplyParts parts) {
    const auto recipient = trials::around(written_, kRecipient);
    const bool reasons =
        !recipient.found && !has_answer_ && trials::around(written_, "analysis").found;
    has_answer_ = !reasons;
    state_ = reasons ? State::reasoning : State::text;
    if (!recipient.found) return;
    if (parts.start_call(recipient.after.substr(0, recipient.after.find_first_of(" <")))) {
      state_ = State::call;
    } else {
      parts.text(written_);
    }
  }

  void end_body(bool is_whole, ReplyParts parts) {
    if (std::exchange(state_, State::header) == State::call) {
      if (!is_whole) parts.abandon_call();
      const bool is_taken = is_whole && parts.end_call();
      if (!is_taken)
        parts.text(fault_ == "drops calls" ? written_.substr(written_.size() - 5) : written_);
    }
    written_.clear();
  }

  std::string fault_;
  State state_;
  bool has_answer_ = false;
  std::string written_;  ///< The message so far, if it is a header or a call.
};

class Channels : public ReplyFormat {
  Manifest manifest() const override {
    return {"channels",
            "1.0",
            "Replies in channels",
            {{"fault", REPRISE_OPTION_STRING, "", "What to get wrong"}}};
  }

  ReplySyntax describe(Host host, const ReplyTrials& shown) const override {
    const std::string fault = host.option("fault");
    const bool fits = trials::around(shown.one_call, "to=functions." REPRISE_TRIAL_TOOL).found;
    ReplySyntax syntax{.fit = fits || fault == "claims all" ? 2 : 0,
                       .has_reader = true,
                       .calls = CallSyntax{.body = REPRISE_CALL_NAME_THEN_JSON,
                                           .open = "<|channel|>commentary",
                                           .before_name = "<|channel|>commentary to=functions.",
                                           .after_name = " json<|message|>",
                                           .most_calls = 1},
                       .before_reasoning = "<|channel|>analysis<|message|>",
                       .after_reasoning = "<|end|><|start|>assistant",
                       .before_text = "<|channel|>final<|message|>",
                       .tokens = {"<|start|>", "<|channel|>", "<|message|>", "<|end|>"},
                       .end_tokens = {"<|call|>"},
                       .effort_variable = "depth",
                       .reasoning_key = "musing"};
    if (fault == "declines") syntax.calls.reset();
    if (fault == "other separator") syntax.calls->after_name = ":<|message|>";
    if (fault == "no separator") syntax.calls->after_name = " ";
    return syntax;
  }

  std::unique_ptr<ReplyReader> open_reader(Host host, const ReplySetup& setup) const override {
    return std::make_unique<ChannelReader>(host.option("fault"),
                                           setup.start == REPRISE_REPLY_IN_REASONING);
  }
};

}  // namespace

REPRISE_PLUGIN(Channels)
