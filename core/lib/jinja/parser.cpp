#include "core/lib/jinja/parser.hpp"

#include <algorithm>

namespace reprise::jinja {

Program parse(std::string_view source) {
  if (source.size() > kMaxSourceBytes) over_limit("the template", kMaxSourceBytes / kMiB, "MiB");
  return Parser(source).program();
}

Program Parser::program() {
  Program result{statements({}), {}};
  for (const auto& mention : last_mention_) result.variables.insert(mention.first);
  return result;
}

const Token& Parser::peek(std::size_t ahead) const {
  return tokens_[std::min(position_ + ahead, tokens_.size() - 1)];
}

const Token& Parser::next() {
  const Token& token = peek();
  ++position_;
  line_ = token.line;
  return token;
}

bool Parser::at(std::string_view word, std::size_t ahead) const {
  const Token& token = peek(ahead);
  return (token.type == Token::Type::name || token.type == Token::Type::symbol) &&
         token.text == word;
}

bool Parser::accept(std::string_view word) {
  if (!at(word)) return false;
  next();
  return true;
}

void Parser::expect(std::string_view word) {
  if (!accept(word)) expected(quote(word));
}

const Token& Parser::expect(Token::Type type, std::string_view what) {
  if (peek().type != type) expected(what);
  return next();
}

void Parser::expected(std::string_view what) const {
  const std::string found =
      peek().type == Token::Type::end ? "the end of the template" : quote(peek().text);
  throw Fault(Fault::Cause::syntax, fmt::format("expected {} but found {}", what, found),
              peek().line);
}

Expression Parser::node(Expression::Type type, Value value) const {
  return {.type = type, .line = line_, .value = std::move(value)};
}

Expression Parser::named(Expression::Type type) {
  return node(type, Text(expect(Token::Type::name, "a name").text));
}

void Parser::wrap(Expression& subject, Expression outer) {
  add(outer, std::move(subject));
  subject = std::move(outer);
}

void Parser::add(Expression& parent, Expression operand) {
  parent.height = std::max(parent.height, operand.height + 1);
  if (parent.height > kMaxExpressionHeight) {
    over_limit("an expression", kMaxExpressionHeight, "chained operations", parent.line);
  }
  parent.operands.push_back(std::move(operand));
}

}  // namespace reprise::jinja
