// constrain [MODEL], for the tests that judge constrained replies with an outside validator.
//
// Reads a JSON list of cases: the members of OutputOptions, and "format", "think", "walks" and
// "texts". For each it prints {"error"}, or {"warnings", "walks", "texts"}: what the reply parser
// makes of that many random replies, and whether each text is allowed as a whole reply.
// Without MODEL, texts are cut into tokens at random; with it, as its tokenizer does, and
// "microseconds" is what each token's mask took. A case with "values" gets only "breaches": what
// the validator finds in each.
#include <chrono>
#include <iostream>
#include <iterator>
#include <nlohmann/json.hpp>

#include "core/chat/constraint/grammars.hpp"
#include "core/chat/reply/parser.hpp"
#include "core/lib/base/error.hpp"
#include "core/lib/base/json.hpp"
#include "core/lib/schema/validator.hpp"
#include "tests/support/constrained.hpp"

namespace reprise::test {
namespace {

OutputOptions output_options_of(const Json& item) {
  OutputOptions output_options{.withdrawn = item.value("withdrawn", std::vector<std::string>()),
                               .one_call = item.value("one_call", false)};
  if (item.contains("schema")) output_options.answer_schema = item["schema"].dump();
  output_options.strict_answer = item.value("strict", false);
  for (const Json& tool : item.value("tools", Json::array())) {
    output_options.tools.push_back(
        {tool["name"], tool["parameters"].dump(), tool.value("strict", false)});
  }
  using Calls = OutputOptions::Calls;
  output_options.named = item.value("choice", "auto");
  output_options.calls = output_options.named == "auto"       ? Calls::automatic
                         : output_options.named == "none"     ? Calls::none
                         : output_options.named == "required" ? Calls::required
                                                              : Calls::named;
  return output_options;
}

class Case {
 public:
  Case(const Json& item, const TextAssets& assets, const Grammars& grammars)
      : item_(item),
        tokenizer_(*assets.tokenizer),
        end_(assets.end_tokens.at(0)),
        grammars_(grammars),
        output_options_(output_options_of(item)),
        syntax_(syntax_named(item.value("format", "hermes"))) {
    syntax_.think.known = item.contains("think");
    if (item.value("think", "") == "inside") syntax_.think.start = ThinkSyntax::Start::inside;
  }

  Json run(bool random_cuts) {
    const ConstrainedReply first = grammars_.constrain(output_options_, syntax_);
    Json result{{"warnings", first.warnings}, {"constrained", first.constraint != nullptr}};
    result["walks"] = result["texts"] = Json::array();
    Walker walker(tokenizer_, end_, random_());
    for (int left = item_.value("walks", 0); left > 0; --left) result["walks"] += walk(walker);
    for (const std::string text : item_.value("texts", Json::array())) {
      result["texts"] += allows(random_cuts ? cut(text) : tokenizer_.encode({text}));
    }
    if (!random_cuts) result["microseconds"] = microseconds_;
    return result;
  }

 private:
  /// It begins with the case's "start", which must be allowed.
  Json walk(Walker& walker) {
    const auto constraint = grammars_.constrain(output_options_, syntax_).constraint;
    std::string text = item_.value("start", "");
    if (!follows(*constraint, cut(text))) throw std::runtime_error("refused: " + text);
    for (int left = 30000;; --left) {
      const Token token = walker.draw(constraint->allowed());
      if (token < 0 || left == 0)
        return {{"text", text}, {"stuck", token < 0 ? "dead end" : "long"}};
      if (token == end_) return parsed(text);
      constraint->accept(token);
      if (!tokenizer_.is_control(token)) text += tokenizer_.piece(token);
    }
  }

  Json parsed(const std::string& text) const {
    ReplyParser::Options options{syntax_, {}, output_options_.withdrawn};
    for (const Json& tool : item_.value("tools", Json::array())) {
      options.tools.push_back(Json{{"function", tool}}.dump());
    }
    ReplyParser parser(options);
    parser.read(text);
    parser.finish(false);
    // Bytes, so that the validator is the judge of UTF-8 too.
    const auto bytes = [](const std::string& all) {
      return std::vector<unsigned char>(all.begin(), all.end());
    };
    Json calls = Json::array();
    for (const ToolCall& call : parser.reply().calls) {
      calls += Json{{"name", call.name}, {"arguments", bytes(call.arguments)}};
    }
    return {{"text", text},
            {"content", bytes(parser.reply().content)},
            {"reasoning", parser.reply().reasoning},
            {"calls", calls},
            {"warnings", parser.reply().warnings}};
  }

  std::vector<Token> cut(std::string_view text) {
    std::vector<Token> tokens;
    for (; !text.empty(); text.remove_prefix(tokenizer_.piece(tokens.back()).size())) {
      std::vector<Token> fitting{static_cast<unsigned char>(text.front())};
      for (Token token = kSilentToken + 1; token < Token(tokenizer_.size()); ++token) {
        if (text.starts_with(tokenizer_.piece(token))) fitting.insert(fitting.end(), 2, token);
      }
      tokens.push_back(fitting[random_() % fitting.size()]);
    }
    return tokens;
  }

  bool follows(Constraint& constraint, const std::vector<Token>& tokens) {
    for (const Token token : tokens) {
      const auto start = std::chrono::steady_clock::now();
      if (!has_token(constraint.allowed(), token)) return false;
      constraint.accept(token);
      const auto took = std::chrono::steady_clock::now() - start;
      microseconds_.push_back(std::chrono::duration<double, std::micro>(took).count());
    }
    return true;
  }

  bool allows(std::vector<Token> tokens) {
    tokens.push_back(end_);
    return follows(*grammars_.constrain(output_options_, syntax_).constraint, tokens);
  }

  const Json& item_;
  const Tokenizer& tokenizer_;
  Token end_;
  const Grammars& grammars_;
  OutputOptions output_options_;
  ReplySyntax syntax_;
  std::mt19937 random_{item_.value("seed", 1U)};
  std::vector<double> microseconds_;
};

Json find_breaches(const Json& item) {
  schema::References document(item["schema"]);
  Json breaches = Json::array();
  for (const Json& value : item["values"]) {
    const auto breach = schema::find_breach(document, value);
    breaches += breach ? Json(*breach) : Json();
  }
  return {{"breaches", breaches}};
}

Json run_cases(const Json& cases, const char* model) {
  std::vector<TextAssets> models;
  if (model != nullptr) models.push_back(load_text_assets(open_checkpoint(model)));
  for (const bool added : {false, true}) {
    models.push_back({.tokenizer = seam_tokenizer(added), .end_tokens = {kEndToken}});
  }
  const Grammars first(models[0].tokenizer, models[0].end_tokens);
  const Grammars second(models[1].tokenizer, models[1].end_tokens);
  Json results = Json::array();
  for (const Json& item : cases) {
    if (item.contains("values")) {
      results += find_breaches(item);
      continue;
    }
    const bool added = item.value("added_markers", false);
    try {
      results += Case(item, models[added ? 1 : 0], added ? second : first).run(model == nullptr);
    } catch (const Error& error) {
      results += Json{{"error", error.what()}};
    }
  }
  return results;
}

}  // namespace
}  // namespace reprise::test

int main(int argc, char** argv) try {
  std::ios::sync_with_stdio(false);
  const std::string input(std::istreambuf_iterator<char>(std::cin), {});
  const reprise::Json cases = reprise::parse_json(input, "the input");
  std::cout << reprise::dump_json(reprise::test::run_cases(cases, argc > 1 ? argv[1] : nullptr));
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
