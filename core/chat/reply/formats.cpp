#include "core/chat/reply/formats.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <reprise/reply_format.hpp>

#include "core/chat/reply/bytes.hpp"
#include "core/engine/plugin/registry.hpp"
#include "core/lib/base/error.hpp"
#include "core/lib/base/log.hpp"
#include "core/lib/base/unicode.hpp"

namespace reprise {
namespace reply {
namespace {

using Body = CallSyntax::Body;

void demand(bool holds, const char* otherwise) {
  if (!holds) throw sdk::Failure(otherwise);
}

void check_texts(std::initializer_list<std::string_view> texts) {
  constexpr std::size_t kLongest = 256;
  for (const std::string_view text : texts) {
    demand(text.size() <= kLongest && valid_utf8_length(text) == text.size(),
           "one of its texts is not UTF-8 of at most 256 bytes");
  }
}

Body checked_body(const sdk::CallSyntax& it) {
  check_texts({it.open, it.close, it.before_name, it.after_name, it.before_key, it.after_key,
               it.after_value, it.after_arguments, it.after_content, it.quote, it.before_recipient,
               it.after_recipient});
  demand(trim(it.open) == it.open && it.before_name.starts_with(it.open),
         "`before_name` must start with `open`, which has no white space around it");
  demand(trim(it.close) == it.close && it.after_arguments.ends_with(it.close),
         "`after_arguments` must end with `close`, which has no white space around it");
  demand(it.quote.empty() || it.body == REPRISE_CALL_NAME_THEN_JSON,
         "only a name and then an object can have a `quote`");
  demand(it.before_recipient.empty() == it.after_recipient.empty() &&
             (it.before_recipient.empty() || it.body == REPRISE_CALL_TAGGED),
         "only a tagged call can have a recipient, which needs a text on both sides");
  if (it.body == REPRISE_CALL_JSON_OBJECT) return Body::json_object;
  if (it.body == REPRISE_CALL_NAME_THEN_JSON) {
    demand(!trim(it.after_name).empty() || !it.quote.empty(),
           "`after_name` is blank, so a name would have no end");
    return Body::name_then_json;
  }
  demand(it.body == REPRISE_CALL_TAGGED, "its calls have a `body` that this release does not know");
  demand(
      !trim(it.before_key).empty() && !trim(it.after_key).empty() && !trim(it.after_value).empty(),
      "a tagged call needs `before_key`, `after_key` and `after_value`");
  return Body::tagged;
}

/// The text between the last two quotes before a colon.
std::string key_before_colon(std::string_view text) {
  const std::string_view key = trim_end(text.substr(0, text.rfind(':')));
  const std::size_t quote = key.size() < 3 ? key.npos : key.rfind('"', key.size() - 3);
  demand(key.ends_with('"') && quote != key.npos,
         "a call that is a JSON object needs a key in `before_name`, and one in `after_name`");
  return std::string(key.substr(quote + 1, key.size() - quote - 2));
}

/// Makes the reader take `given`, a JSON object or a tagged call, between the markers of `calls`.
void read_also(CallSyntax& calls, const sdk::CallSyntax& given) {
  if (given.body == REPRISE_CALL_JSON_OBJECT) {
    calls.json_keys = {key_before_colon(given.before_name), {key_before_colon(given.after_name)}};
    std::ranges::copy(given.argument_keys, std::back_inserter(calls.json_keys->arguments));
    return;
  }
  demand(!calls.close.empty(), "a tagged call needs `close`");
  const auto bare = [](std::string_view text) { return std::string(trim(text)); };
  const std::string& after = given.after_arguments;
  calls.tags = {.call_open = calls.open,
                .function_open = bare(given.before_name.substr(given.open.size())),
                .name_close = bare(given.after_name),
                .key_open = bare(given.before_key),
                .key_close = bare(given.after_key),
                .value_close = bare(given.after_value),
                .function_close = bare(after.substr(0, after.size() - given.close.size())),
                .call_close = calls.close,
                .padded = trim_end(given.after_key) != given.after_key};
}

CallSyntax import_calls(const sdk::ReplySyntax& given) {
  demand(given.calls || given.has_reader, "it has neither `calls` nor a reader");
  if (!given.calls) return {};
  const sdk::CallSyntax& it = *given.calls;
  CallSyntax calls{.body = checked_body(it),
                   .open = it.open,
                   .close = it.close,
                   .before_name = it.before_name,
                   .after_name = it.after_name,
                   .after_arguments = it.after_arguments,
                   .before_key = it.before_key,
                   .after_key = it.after_key,
                   .after_value = it.after_value,
                   .after_content = it.after_content,
                   .quote = it.quote,
                   .before_recipient = it.before_recipient,
                   .after_recipient = it.after_recipient,
                   .parallel = it.most_calls != 1,
                   .may_lack_markers = (it.leniencies & REPRISE_CALL_MAY_LACK_MARKERS) != 0,
                   .may_be_quoted = (it.leniencies & REPRISE_CALL_MAY_BE_QUOTED) != 0};
  demand(!it.open.empty() || (calls.body == Body::json_object && it.close.empty()),
         "only a JSON object without `close` can do without `open`");
  demand(it.quote.empty() || std::ranges::count(given.tokens, it.quote) > 0,
         "`quote` must be one of its `tokens`");
  if (calls.body != Body::name_then_json) read_also(calls, it);
  if (given.other_calls) {
    const Body other = checked_body(*given.other_calls);
    demand(other != calls.body && other != Body::name_then_json && !calls.close.empty(),
           "`other_calls` must be a JSON object or tagged, unlike `calls`, which needs `close`");
    read_also(calls, *given.other_calls);
  }
  return calls;
}

ThinkSyntax import_think(const sdk::ReplySyntax& given) {
  check_texts({given.before_reasoning, given.after_reasoning, given.before_text,
               given.switch_variable, given.effort_variable, given.reasoning_key});
  demand(given.before_text.empty() || given.has_reader, "`before_text` needs a reader of its own");
  ThinkSyntax think{.before_text = given.before_text,
                    .switch_variable = given.switch_variable,
                    .effort_variable = given.effort_variable,
                    .reasoning_key = given.reasoning_key};
  if (given.before_reasoning.empty() && given.after_reasoning.empty()) return think;
  think.known = true;
  think.open = trim(think.before_reasoning = given.before_reasoning);
  think.close = trim(think.after_reasoning = given.after_reasoning);
  demand(!think.open.empty() && !think.close.empty(),
         "`before_reasoning` and `after_reasoning` must both have a marker");
  return think;
}

sdk::ReplySyntax ask(const PluginHandle<reprise_reply_format>& format, const Trials& trials) {
  using Taken = std::optional<sdk::ReplySyntax>;
  const reprise_reply_trials shown{sizeof shown,
                                   trials.header.c_str(),
                                   trials.one_call.c_str(),
                                   trials.two_calls.c_str(),
                                   trials.text_and_call.c_str(),
                                   trials.reasoning.c_str()};
  Taken taken;
  const reprise_syntax_sink sink{
      sizeof sink, &taken, [](const reprise_syntax_sink* self, const reprise_reply_syntax* syntax) {
        if (syntax == nullptr) return;
        *static_cast<Taken*>(self->context) = sdk::import_reply_syntax(*syntax);
      }};
  sdk::checked(format.table->describe, format.table, format.host, &shown, &sink);
  demand(taken.has_value(), "it gave no description");
  return std::move(*taken);
}

}  // namespace

Description describe(const PluginHandle<reprise_reply_format>& format, const Trials& trials) try {
  sdk::ReplySyntax given = ask(format, trials);
  demand(!given.has_reader || format.table->open_reader != nullptr,
         "its description has `has_reader`, but its table has no reader");
  for (const std::string& token : given.tokens) {
    check_texts({token});
    const auto starts_so = [&](const std::string& other) { return other.starts_with(token); };
    demand(!token.empty() && std::ranges::count_if(given.tokens, starts_so) == 1,
           "one of its `tokens` is empty, or starts another");
  }
  const auto ends_message = [&](const std::string& token) {
    return given.after_reasoning.starts_with(token);
  };
  const bool has_headers =
      !given.before_text.empty() && std::ranges::any_of(given.tokens, ends_message);
  demand(has_headers || !given.calls || given.calls->before_recipient.empty(),
         "a call with a recipient needs `before_text`, and one of `tokens` to start "
         "`after_reasoning`");
  return {given.fit,
          {import_calls(given), import_think(given), format, given.has_reader,
           has_headers && given.calls},
          std::move(given.tokens),
          std::move(given.end_tokens)};
} catch (const sdk::Failure& failure) {
  throw Error(fmt::format(
      "the reply format {} cannot be used: {}; mend or remove it, or set model.reply_format",
      format.name, failure.what()));
}

std::optional<Description> choose_format(const ReplyFormats& formats, const Trials& trials,
                                         const std::function<bool(const std::string&)>& has_token) {
  std::optional<Description> best;
  for (const auto& format : formats.candidates) {
    Description next = describe(format, trials);
    if (!formats.is_named && next.fit <= (best ? best->fit : 0)) continue;
    const auto lacking = std::ranges::find_if(next.exact_tokens, [&](const std::string& token) {
      const bool is_needed = next.syntax.has_reader || token == next.syntax.calls.quote;
      return is_needed && has_token && !has_token(token);
    });
    if (lacking == next.exact_tokens.end()) {
      best = std::move(next);
      continue;
    }
    const std::string reason =
        fmt::format("the reply format {} needs the token {}, which this model lacks", format.name,
                    quote(*lacking));
    if (formats.is_named) throw Error(reason + "; set model.reply_format to another");
    log::warning(reason + ", so it is passed over");
  }
  return best;
}

}  // namespace reply

ReplyFormats ReplyFormats::installed(PluginRegistry& plugins, const std::string& name_or_auto) {
  const auto handle = [&](const std::string& name) {
    return plugins.candidate<reprise_reply_format>(name, REPRISE_REPLY_FORMAT_INTERFACE);
  };
  if (name_or_auto != "auto") return {{handle(name_or_auto)}, true};
  ReplyFormats formats;
  for (LoadedPlugin* plugin : plugins.all()) {
    if (plugin->table(REPRISE_REPLY_FORMAT_INTERFACE) != nullptr && plugin->verdict().usable) {
      formats.candidates.push_back(handle(plugin->name()));
    }
  }
  return formats;
}

}  // namespace reprise
