#include "core/server/compat_fields.hpp"

#include <fmt/format.h>

#include <array>
#include <nlohmann/json.hpp>

#include "core/server/common_fields.hpp"

namespace reprise {
namespace {

struct Unsupported {
  const char* key;
  /// A JSON list of the values that ask for nothing.
  const char* neutral;
  const char* instead = "remove it";
};

constexpr const char* kUseSchema =
    "use a JSON schema, or structured_outputs with a regex or a choice";
constexpr const char* kUseCutOffs = "use top_k, top_p or min_p";
constexpr const char* kUsePenalties = "use repetition_penalty or frequency_penalty";

constexpr std::array<Unsupported, 32> kUnsupported = {{
    {"grammar", R"([""])", kUseSchema},
    {"guided_grammar", R"([""])", kUseSchema},
    {"structural_tag", "[]", kUseSchema},
    {"typical_p", "[1]", kUseCutOffs},
    {"typ_p", "[1]", kUseCutOffs},
    {"tfs_z", "[1]", kUseCutOffs},
    {"top_a", "[0]", kUseCutOffs},
    {"top_n_sigma", "[-1, 0]", kUseCutOffs},
    {"xtc_probability", "[0]", kUseCutOffs},
    {"mirostat", "[0]", kUseCutOffs},
    {"adaptive_target", "[-1]", kUseCutOffs},
    {"min_keep", "[0, 1]", kUseCutOffs},
    {"dynatemp_range", "[0]", "use temperature"},
    {"samplers", "[]", "the order is penalties, temperature, top_k, top_p and min_p"},
    {"dry_multiplier", "[0]", kUsePenalties},
    {"no_repeat_ngram_size", "[0]", kUsePenalties},
    {"bad_words", "[[]]", "use logit_bias"},
    {"allowed_token_ids", "[]", "use logit_bias"},
    {"logits_processors", "[[]]"},
    {"use_beam_search", "[false]"},
    {"min_tokens", "[0]", "use ignore_eos with max_tokens"},
    {"n_cmpl", "[1]", "use n, in Chat Completions or a raw completion"},
    {"n_indent", "[0]"},
    {"t_max_predict_ms", "[-1, 0]", "use max_tokens"},
    {"n_probs", "[0]", "use logprobs"},
    {"prompt_logprobs", "[]", "use /v1/completions with echo and logprobs"},
    {"skip_special_tokens", "[true]", "logprobs shows every token"},
    {"reasoning_format", R"(["auto", "deepseek"])", "read reasoning_content"},
    {"truncate_prompt_tokens", "[]", "shorten the prompt"},
    {"lora", "[[]]", "merge the adapter into the model"},
    {"chat_template", "[]", "set model.template"},
    {"documents", "[[]]", "put them into a message, or into chat_template_kwargs"},
}};

void refuse_unsupported(RequestBody& body) {
  for (const auto& [key, neutral, instead] : kUnsupported) {
    const Field field = body[key];
    if (!field) continue;
    const auto is_it = [&](const Json& value) { return field.is(dump_json(value)); };
    if (std::ranges::none_of(parse_json(neutral, key), is_it)) {
      field.refuse(fmt::format("is not supported, and would change the result; {}", instead));
    }
  }
}

/// A count, of which -1 sets no limit.
std::optional<std::uint32_t> limit_in(const Field& field) {
  if (!field || field.is("-1")) return {};
  return field.integer(0, kLargestCount);
}

}  // namespace

void parse_compat_fields(const ChatPipeline& pipeline, RequestBody& body, Request& request) {
  refuse_unsupported(body);
  Sampling& sampling = request.sampling;
  if (const Field penalty = body["repeat_penalty"]) {
    constexpr std::uint32_t kUsualWindow = 64;
    sampling.repetition_penalty = penalty.number(0.01, 10);
    sampling.repetition_window = kUsualWindow;
  }
  if (const Field window = body["repeat_last_n"]) {
    sampling.repetition_window = limit_in(window).value_or(UINT32_MAX);
  }
  request.max_tokens = limit_in(body["n_predict"]);
  request.keeps_stop = body["include_stop_str_in_output"].boolean_or(false);
  constexpr std::size_t kMostStopTokens = 1024;
  const Field ids = body["stop_token_ids"];
  if (ids.size() > kMostStopTokens) ids.expected(fmt::format("at most {} ids", kMostStopTokens));
  for (std::size_t i = 0; i < ids.size(); ++i) {
    request.stop_tokens.push_back(static_cast<Token>(ids.at(i).integer(0, last_token(pipeline))));
  }
}

void parse_compat_output_options(RequestBody& body, OutputOptions& output_options) {
  for (const char* key : {"reasoning_budget", "reasoning_budget_tokens", "thinking_budget_tokens",
                          "thinking_token_budget"}) {
    if (const auto budget = limit_in(body[key])) output_options.reasoning_budget = budget;
  }
  const auto ask = [&](const Field& where, std::string schema, bool unquoted = false) {
    if (!output_options.answer_schema.empty())
      where.refuse("is a second format for the answer; give one");
    output_options.answer_schema = std::move(schema);
    output_options.strict_answer = true;
    output_options.unquoted_answer = unquoted;
  };
  const Field outputs = body["structured_outputs"];
  for (const Field& other : {outputs["grammar"], outputs["structural_tag"]}) {
    if (other) other.refuse(fmt::format("is not supported; {}", kUseSchema));
  }
  for (const Field& schema : {body["json_schema"], body["guided_json"], outputs["json"]}) {
    if (schema) ask(schema, schema.is_string() ? schema.string() : schema.object_text());
  }
  if (outputs["json_object"].boolean_or(false)) ask(outputs, R"({"type": "object"})");
  for (const Field& regex : {body["guided_regex"], outputs["regex"]}) {
    if (!regex) continue;
    ask(regex, dump_json({{"type", "string"}, {"pattern", "^(?:" + regex.string() + ")$"}}), true);
  }
  for (const Field& choices : {body["guided_choice"], outputs["choice"]}) {
    Json texts = Json::array();
    for (std::size_t i = 0; i < choices.size(); ++i) texts.push_back(choices.at(i).string());
    if (choices) ask(choices, dump_json({{"enum", std::move(texts)}}), true);
  }
}

}  // namespace reprise
