#include <algorithm>
#include <charconv>
#include <cstdlib>

#include "core/lib/jinja/parser.hpp"

namespace reprise::jinja {
namespace {

using Type = Expression::Type;

struct Infix {
  std::string_view spelling;
  int precedence;
  Type type;
  Operator op = Operator::add;
};

constexpr int kNot = 2;
constexpr int kComparison = 3;
// Unlike Python's, Jinja's ** groups to the left and binds less tightly than a sign.
constexpr Infix kInfixes[] = {
    {"or", 0, Type::disjunction},
    {"and", 1, Type::conjunction},
    {"==", kComparison, Type::link, Operator::equal},
    {"!=", kComparison, Type::link, Operator::unequal},
    {"<", kComparison, Type::link, Operator::less},
    {"<=", kComparison, Type::link, Operator::less_or_equal},
    {">", kComparison, Type::link, Operator::greater},
    {">=", kComparison, Type::link, Operator::greater_or_equal},
    {"in", kComparison, Type::link, Operator::in},
    {"not", kComparison, Type::link, Operator::not_in},
    {"+", 4, Type::binary, Operator::add},
    {"-", 4, Type::binary, Operator::subtract},
    {"~", 5, Type::binary, Operator::concatenate},
    {"*", 6, Type::binary, Operator::multiply},
    {"/", 6, Type::binary, Operator::divide},
    {"//", 6, Type::binary, Operator::floor_divide},
    {"%", 6, Type::binary, Operator::modulo},
    {"**", 7, Type::binary, Operator::power},
};

const Infix* find_infix(const Token& token) {
  if (token.type != Token::Type::name && token.type != Token::Type::symbol) return nullptr;
  for (const Infix& infix : kInfixes) {
    if (infix.spelling == token.text) return &infix;
  }
  return nullptr;
}

}  // namespace

Expression Parser::tuple(bool with_choice) {
  Expression result = with_choice ? expression() : operation();
  if (!at(",")) return result;
  wrap(result, node(Type::tuple));
  while (accept(",") && !at(")") && peek().type != Token::Type::close) {
    add(result, with_choice ? expression() : operation());
  }
  return result;
}

Expression Parser::expression() {
  const Level level = nest();
  Expression result = operation();
  while (accept("if")) {
    wrap(result, node(Type::choice));
    add(result, operation());
    add(result, accept("else") ? expression() : Expression());
  }
  return result;
}

Expression Parser::operation(int precedence) {
  Expression result;
  if (precedence <= kNot && accept("not")) {
    const Level level = nest();
    result = operation(kNot);
    wrap(result, node(Type::negation));
  } else {
    result = unary();
    filters(result);
  }
  while (const Infix* infix = find_infix(peek())) {
    if (infix->precedence < precedence) break;
    if (infix->type == Type::link) {
      comparison(result);
      continue;
    }
    next();
    wrap(result, node(infix->type));
    result.op = infix->op;
    add(result, operation(infix->precedence + 1));
  }
  return result;
}

void Parser::comparison(Expression& left) {
  wrap(left, node(Type::comparison));
  while (const Infix* infix = find_infix(peek())) {
    if (infix->type != Type::link) break;
    if (next().text == "not") expect("in");
    Expression link = operation(kComparison + 1);
    wrap(link, node(Type::link));
    link.op = infix->op;
    add(left, std::move(link));
  }
}

Expression Parser::unary() {
  if (!at("-") && !at("+")) {
    Expression result = primary();
    postfixes(result);
    return result;
  }
  const Level level = nest();
  Expression result = node(Type::sign, next().text == "-" ? -1 : 1);
  add(result, unary());
  return result;
}

Expression Parser::primary() {
  if (accept("true") || accept("True")) return node(Type::constant, true);
  if (accept("false") || accept("False")) return node(Type::constant, false);
  if (accept("none") || accept("None")) return node(Type::constant, Value::none());
  if (accept("[")) return collection(Type::list, "]");
  if (accept("{")) return collection(Type::dict, "}");
  if (accept("(")) {
    Expression inner = at(")") ? node(Type::tuple) : tuple();
    expect(")");
    return inner;
  }
  if (peek().type == Token::Type::name) {
    last_mention_[peek().text] = position_;
    return named(Type::variable);
  }
  if (peek().type == Token::Type::integer || peek().type == Token::Type::real) return number();
  std::string text = expect(Token::Type::string, "a value").text;
  while (peek().type == Token::Type::string) text += next().text;
  return node(Type::constant, Text(text));
}

Expression Parser::number() {
  if (peek().type == Token::Type::real) {
    return node(Type::constant, std::strtod(next().text.c_str(), nullptr));
  }
  const std::string& digits = peek().text;
  const char letter = digits.size() > 1 ? static_cast<char>(digits[1] | 0x20) : '0';
  const int base = letter == 'x' ? 16 : letter == 'o' ? 8 : letter == 'b' ? 2 : 10;
  const char* end = digits.data() + digits.size();
  std::int64_t value = 0;
  const auto read = std::from_chars(digits.data() + (base == 10 ? 0 : 2), end, value, base);
  if (read.ec != std::errc() || read.ptr != end) expected("an integer of at most 64 bits");
  next();
  return node(Type::constant, value);
}

Expression Parser::collection(Type type, std::string_view closing) {
  Expression result = node(type);
  while (!accept(closing)) {
    add(result, expression());
    if (type == Type::dict) {
      expect(":");
      add(result, expression());
    }
    if (!at(closing) && !accept(",")) expected(quote(closing));
  }
  return result;
}

void Parser::postfixes(Expression& subject) {
  while (true) {
    if (at("(")) {
      wrap(subject, node(Type::call));
      arguments(subject);
    } else if (accept("[")) {
      subscript(subject);
    } else if (!accept(".")) {
      return;
    } else if (peek().type == Token::Type::integer) {
      wrap(subject, node(Type::item));
      add(subject, number());
    } else {
      wrap(subject, named(Type::attribute));
    }
  }
}

void Parser::subscript(Expression& subject) {
  const auto bound = [&] {
    return at(":") || at("]") ? node(Type::constant, Value::none()) : expression();
  };
  if (at("]")) expected("an index");
  wrap(subject, node(Type::item));
  add(subject, bound());
  if (accept(":")) {
    subject.type = Type::slice;
    add(subject, bound());
    if (!at("]")) expect(":");
    add(subject, bound());
  }
  expect("]");
}

void Parser::filters(Expression& subject) {
  while (at("|") || at("is")) next().text == "|" ? filter(subject) : test(subject);
}

void Parser::filter(Expression& subject) {
  wrap(subject, named(Type::filter));
  subject.builtin = find_filter(subject.name());
  if (at("(")) arguments(subject);
}

void Parser::test(Expression& subject) {
  const bool negated = accept("not");
  wrap(subject, named(Type::test));
  subject.builtin = find_test(subject.name());
  const bool starts_value =
      at("[") || at("{") || (peek().type >= Token::Type::name && peek().type <= Token::Type::real);
  if (at("(")) {
    arguments(subject);
  } else if (starts_value && !at("else") && !at("or") && !at("and")) {
    add(subject, unary());
  }
  if (negated) wrap(subject, node(Type::negation));
}

void Parser::arguments(Expression& call) {
  expect("(");
  while (!accept(")")) {
    Expression form;
    if (peek().type == Token::Type::name && at("=", 1)) {
      form = named(Type::named);
      next();
    } else if (at("*") || at("**")) {
      form = node(next().text == "*" ? Type::spread : Type::spread_named);
    }
    Expression argument = expression();
    if (form.present()) wrap(argument, std::move(form));
    add(call, std::move(argument));
    if (!at(")") && !accept(",")) expected(quote(")"));
  }
}

}  // namespace reprise::jinja
