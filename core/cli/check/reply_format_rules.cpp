// The rules of reprise.reply-format. All but the last need no model: replies are written from the
// plugin's usual spelling, in a made-up vocabulary that has each of its `tokens`.
#include <reprise/reply_format.h>

#include <nlohmann/json.hpp>
#include <random>

#include "core/chat/reply/formats.hpp"
#include "core/chat/reply/parser.hpp"
#include "core/chat/template/reply_syntax.hpp"
#include "core/chat/tokenizer/text_assets.hpp"
#include "core/cli/check/rules.hpp"
#include "core/lib/base/json.hpp"
#include "core/lib/base/strings.hpp"

namespace reprise::check {
namespace {

constexpr const char* kTrialTool = R"({"function": {"name": "probe_tool", "parameters": {
    "properties": {"place": {"type": "string"}, "count": {"type": "integer"}}}}})";

/// What a model has written.
struct WrittenReply {
  std::string text;
  std::vector<TokenInText> tokens;
};

/// Of an object that holds only strings and numbers.
std::string bare_json(const Json& object, const std::string& quote) {
  std::string text = "{";
  for (const auto& [key, value] : object.items()) {
    text.append(text.size() > 1 ? "," : "").append(key).append(":");
    if (value.is_string()) {
      text.append(quote).append(value.get<std::string>()).append(quote);
    } else {
      text += dump_json(value);
    }
  }
  return text + "}";
}

class FormatUnderTest {
 public:
  explicit FormatUnderTest(const Subject& subject)
      : plugin(subject.handle<reprise_reply_format>(REPRISE_REPLY_FORMAT_INTERFACE)),
        usual(reply::describe(plugin, {})),
        syntax(usual.syntax) {
    for (const std::string& spelling : usual.exact_tokens) {
      syntax.exact_tokens.push_back({static_cast<Token>(syntax.exact_tokens.size()), spelling});
    }
  }

  /// Throws Skipped if the format does not describe its calls.
  std::string call(const Json& arguments) const {
    const CallSyntax& it = syntax.calls;
    if (it.body == CallSyntax::Body::none) throw Skipped("it does not describe its calls");
    std::string text = it.before_name + REPRISE_TRIAL_TOOL + it.after_name;
    if (!it.before_recipient.empty()) {
      text.insert(0, it.before_recipient + REPRISE_TRIAL_TOOL + it.after_recipient);
    }
    if (!it.quote.empty()) return text + bare_json(arguments, it.quote) + it.after_arguments;
    if (it.body != CallSyntax::Body::tagged)
      return text + dump_json(arguments) + it.after_arguments;
    for (const auto& [key, value] : arguments.items()) {
      text += it.before_key + key + it.after_key;
      text += (value.is_string() ? value.get<std::string>() : dump_json(value)) + it.after_value;
    }
    return text + it.after_arguments;
  }

  /// The reasoning of a reader of its own can be written only if the plugin gives its markers.
  std::string thought(const std::string& words) const {
    if (syntax.has_reader && !syntax.think.known) return "";
    return syntax.think.before_reasoning + words + syntax.think.after_reasoning;
  }

  /// `markup` with each of the format's tokens as itself, and then `words` in other tokens.
  WrittenReply write(const std::string& markup, const std::string& words = "") const {
    WrittenReply reply{markup + words};
    for (std::size_t at = 0; at < markup.size(); ++at) {
      for (const ExactToken& token : syntax.exact_tokens) {
        if (markup.compare(at, token.spelling.size(), token.spelling) != 0) continue;
        reply.tokens.push_back({token.id, at});
      }
    }
    return reply;
  }

  /// Reads it `stride` bytes at a time. Without `may_call`, the tool is withdrawn.
  ParsedReply read(const WrittenReply& reply, bool cut_off = false, bool may_call = true,
                   std::size_t stride = 4096) const {
    ReplyParser::Options options{syntax};
    may_call ? options.tools.emplace_back(kTrialTool)
             : options.withdrawn.emplace_back(REPRISE_TRIAL_TOOL);
    ReplyParser parser(options);
    for (std::size_t at = 0; at < reply.text.size(); at += stride) {
      std::vector<TokenInText> tokens;
      for (const TokenInText& each : reply.tokens) {
        if (each.at >= at && each.at < at + stride) tokens.push_back({each.token, each.at - at});
      }
      parser.read(std::string_view(reply.text).substr(at, stride), tokens);
      require(parser.undecided() <= at + stride, "more bytes are undecided than it has read");
    }
    parser.finish(cut_off);
    const std::string fault = parser.reply().reader_fault + parser.reply().breach;
    require(fault.empty(), fault + ", in " + quote(reply.text));
    return parser.reply();
  }

  PluginHandle<reprise_reply_format> plugin;
  reply::Description usual;
  ReplySyntax syntax;
};

void describes_any_template(const FormatUnderTest& it) {
  require(it.usual.fit <= 0, "it claims a template that shows nothing");
  const std::string prose = "\n" REPRISE_TRIAL_TEXT " " REPRISE_TRIAL_TOOL " " REPRISE_TRIAL_VALUE;
  require(reply::describe(it.plugin, {"\n", prose, prose, prose, prose}).fit <= 0,
          "it claims a template that writes calls as prose");
}

void recognises_its_calls(const FormatUnderTest& it) {
  const std::string call = it.call({{REPRISE_TRIAL_KEY, REPRISE_TRIAL_VALUE}});
  const CallSyntax& usual = it.syntax.calls;
  const std::string text = it.syntax.think.before_text + REPRISE_TRIAL_TEXT;
  const reply::Description found =
      reply::describe(it.plugin, {"", call, call + call, text + usual.after_content + call,
                                  it.thought(REPRISE_TRIAL_REASONING) + text});
  require(found.fit > 0, "it does not recognise " + quote(call));
  const CallSyntax& calls = found.syntax.calls;
  require(calls.before_name == usual.before_name && calls.after_name == usual.after_name &&
              calls.after_arguments == usual.after_arguments,
          "it describes " + quote(call) + " with other texts");
  for (std::size_t length = 0; length < call.size(); ++length) {
    const std::string part = call.substr(0, length);
    reply::describe(it.plugin, {part, part, call.substr(length), part, part});
  }
}

void reads_text_back(const FormatUnderTest& it) {
  for (const std::string& thought : {std::string(), it.thought("Hm, é < 日本.")}) {
    const WrittenReply reply = it.write(thought + it.syntax.think.before_text, "Yes,\n\n😀 it is.");
    const ParsedReply expected{thought.empty() ? "" : "Hm, é < 日本.", "Yes,\n\n😀 it is."};
    require(it.read(reply) == expected, "it misreads " + quote(reply.text));
  }
}

void reads_calls_back(const FormatUnderTest& it) {
  for (const Json& arguments : {Json::object(), Json{{"place", "a \"b\" {é}\n\\"}, {"count", 7}}}) {
    for (const std::string& thought : {std::string(), it.thought("Hm.")}) {
      const WrittenReply reply = it.write(thought + it.call(arguments));
      const ParsedReply read = it.read(reply);
      require(read.calls.size() == 1 && read.calls[0].name == REPRISE_TRIAL_TOOL &&
                  parse_json(read.calls[0].arguments, "the arguments") == arguments &&
                  read.content.empty(),
              "it misreads " + quote(reply.text));
    }
  }
}

void keeps_failed_calls(const FormatUnderTest& it) {
  const std::string call = it.call({{"place", REPRISE_TRIAL_VALUE}, {"count", 7}});
  const auto check = [](const ParsedReply& read, const std::string& what) {
    require(read.calls.empty() && read.content.find(REPRISE_TRIAL_VALUE) != std::string::npos,
            "the text of a call that was " + what + " is lost");
  };
  check(it.read(it.write(call), false, false), "refused");
  const std::size_t cut = call.find(REPRISE_TRIAL_VALUE) + sizeof REPRISE_TRIAL_VALUE - 1;
  check(it.read(it.write(call.substr(0, cut)), true), "cut off");
}

void keeps_spelled_tokens(const FormatUnderTest& it) {
  if (it.syntax.exact_tokens.empty()) throw Skipped("it lists no tokens");
  std::string words = "See";
  for (const ExactToken& token : it.syntax.exact_tokens) words += token.spelling + "x";
  require(it.read(it.write(it.syntax.think.before_text, words)) == ParsedReply{"", words},
          "it takes some of " + quote(words) + " for a marker");
}

/// Random pieces of the format's markers and of JSON.
std::vector<WrittenReply> garbled_replies(const FormatUnderTest& it) {
  const CallSyntax& calls = it.syntax.calls;
  const ThinkSyntax& think = it.syntax.think;
  std::vector<std::string> pieces = {calls.before_name,
                                     calls.after_name,
                                     calls.before_key,
                                     calls.after_key,
                                     calls.after_value,
                                     calls.after_arguments,
                                     think.open,
                                     think.close,
                                     think.before_text,
                                     REPRISE_TRIAL_TOOL,
                                     "{",
                                     "}",
                                     "\"place\": ",
                                     "\"é\"",
                                     "\n",
                                     " so "};
  pieces.insert(pieces.end(), it.usual.exact_tokens.begin(), it.usual.exact_tokens.end());
  std::mt19937 random(1);
  std::vector<WrittenReply> replies(200);
  for (WrittenReply& reply : replies) {
    std::string text;
    for (unsigned left = random() % 12; left > 0; --left) text += pieces[random() % pieces.size()];
    reply = it.write(text + " Omega");
  }
  return replies;
}

void loses_no_words(const FormatUnderTest& it) {
  for (const WrittenReply& reply : garbled_replies(it)) {
    const ParsedReply read = it.read(reply, true);
    require((read.reasoning + read.content).find("Omega") != std::string::npos,
            "the last word of " + quote(reply.text) + " is lost");
  }
}

void reads_alike(const FormatUnderTest& it) {
  const std::vector<WrittenReply> replies = garbled_replies(it);
  std::vector<ParsedReply> first;
  first.reserve(replies.size());
  for (const WrittenReply& reply : replies) first.push_back(it.read(reply));
  on_threads([&](unsigned thread) {
    for (std::size_t index = 0; index < replies.size(); ++index) {
      require(it.read(replies[index], false, true, 1 + 3 * thread) == first[index],
              "it reads " + quote(replies[index].text) + " in two ways");
    }
  });
}

/// Returns what the template writes as the assistant's turn with one call.
WrittenReply call_of_template(const ChatTemplate& frame, const Tokenizer& tokenizer,
                              const ReplySyntax& syntax) {
  const reply::Trials trials = chat::render_reply_trials(frame);
  const std::string& shown = trials.one_call;
  const CallSyntax& calls = syntax.calls;
  const std::string& opener =
      calls.before_recipient.empty() ? calls.before_name : calls.before_recipient;
  std::size_t start = shown.find(opener + REPRISE_TRIAL_TOOL);
  // A reader of its own may take more spellings than the one that it describes.
  if (start == shown.npos && syntax.has_reader && shown.starts_with(trials.header))
    start = trials.header.size();
  require(start != shown.npos, "it describes another call than the template's " + quote(shown));
  std::vector<Token> ends = syntax.end_tokens;
  if (const auto token = chat::discover_end_token(frame, tokenizer, syntax)) ends.push_back(*token);
  WrittenReply reply;
  for (const Token token : tokenizer.encode({shown.substr(start)})) {
    if (std::ranges::count(ends, token) > 0) break;
    if (syntax.find_exact(token) != nullptr) reply.tokens.push_back({token, reply.text.size()});
    reply.text += tokenizer.shown(token, syntax.marker_tokens);
  }
  return reply;
}

void reads_the_models_calls(const Subject& subject) {
  const Checkpoint checkpoint = subject.checkpoint();
  FormatUnderTest it(subject);
  const TextAssets text =
      load_text_assets(checkpoint, load_tokenizer(checkpoint, subject.runtime.plugins));
  const std::string& source = text.tool_template.empty() ? text.chat_template : text.tool_template;
  if (source.empty()) throw Skipped("the model has no chat template");
  ChatTemplate frame(source, "the model's chat template", text.special_tokens);
  chat::choose_reply_format(frame, *text.tokenizer, {{it.plugin}});
  require(frame.reply_format().fit > 0,
          "it does not fit the model's template and vocabulary, where a call is " +
              quote(chat::render_reply_trials(frame).one_call));
  it.syntax = chat::discover_reply_syntax(frame, *text.tokenizer);
  if (it.syntax.calls.body == CallSyntax::Body::none)
    throw Skipped("it does not describe its calls");
  const WrittenReply reply = call_of_template(frame, *text.tokenizer, it.syntax);
  const std::vector<ToolCall> calls = it.read(reply).calls;
  require(calls.size() == 1 && calls[0].name == REPRISE_TRIAL_TOOL &&
              parse_json(calls[0].arguments, "the arguments") ==
                  Json{{REPRISE_TRIAL_KEY, REPRISE_TRIAL_VALUE}},
          "it misreads " + quote(reply.text));
}

}  // namespace

Rules reply_format_rules(const Subject& subject) {
  const auto rule = [&](const char* name, void (*check)(const FormatUnderTest&)) {
    return Rule{name, [&subject, check] { check(FormatUnderTest(subject)); }};
  };
  return {
      rule("it describes a usable syntax, and claims no foreign template", describes_any_template),
      rule("it recognises the calls that it describes", recognises_its_calls),
      rule("reasoning and text are read back as they were written", reads_text_back),
      rule("a call is read back as it was written", reads_calls_back),
      rule("a call that is refused or cut off stays as text", keeps_failed_calls),
      rule("a token's spelling in other tokens stays text", keeps_spelled_tokens),
      rule("a garbled reply loses no words", loses_no_words),
      rule("a reply is read alike however it is split, on any thread", reads_alike),
      {"it reads a call as the model's template and tokens spell it",
       [&] { reads_the_models_calls(subject); }},
  };
}

}  // namespace reprise::check
