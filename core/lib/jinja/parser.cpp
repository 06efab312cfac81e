#include "core/lib/jinja/parser.hpp"

#include <algorithm>
#include <charconv>
#include <cstdlib>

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

Body Parser::block(Words endings) {
  accept(":");
  expect(Token::Type::close, "the end of the tag");
  return statements(endings);
}

Body Parser::block_until(std::string_view ending) {
  Body body = block({ending});
  next();
  return body;
}

Body Parser::statements(Words endings) {
  const Level level = nest();
  const int opened = line_;
  const auto missing = [&] {
    expected(fmt::format("{} for the block of line {}", *std::rbegin(endings), opened));
  };
  Body body;
  while (peek().type != Token::Type::end) {
    const Token& token = next();
    if (token.type == Token::Type::open_block) {
      if (std::any_of(endings.begin(), endings.end(), [&](auto word) { return at(word); })) {
        return body;
      }
      if (peek().text.starts_with("end") || at("else") || at("elif")) {
        std::empty(endings) ? expected("a tag that opens a block") : missing();
      }
    }
    Statement& statement = body.emplace_back();
    statement.line = token.line;
    if (token.type == Token::Type::text) {
      statement.value = node(Expression::Type::constant, Text(token.text));
      continue;
    }
    if (token.type == Token::Type::open_print) {
      statement.value = tuple();
    } else {
      tag(statement);
    }
    expect(Token::Type::close, "the end of the tag");
  }
  if (!std::empty(endings)) missing();
  return body;
}

void Parser::tag(Statement& statement) {
  if (at("break") || at("continue")) {
    if (!in_loop_) expected("a tag that may stand outside a loop");
    statement.type =
        next().text == "break" ? Statement::Type::leave_loop : Statement::Type::next_item;
    return;
  }
  const std::string& name = expect(Token::Type::name, "the name of a tag").text;
  if (name == "if") return if_tag(statement);
  if (name == "for") return for_tag(statement);
  if (name == "set") return set_tag(statement);
  if (name == "with") return with_tag(statement);
  if (name == "filter") return capture(statement, true, "endfilter");
  if (name == "generation") {
    // transformers only notes where the block's text lies, for training.
    statement.type = Statement::Type::scope;
    statement.body = block_until("endgeneration");
  } else if (name == "macro") {
    statement.type = Statement::Type::macro;
    statement.target = named(Expression::Type::variable);
    parameters(statement);
    macro_body(statement, "endmacro");
  } else if (name == "call") {
    statement.type = Statement::Type::call_block;
    if (at("(")) parameters(statement);
    statement.value = expression();
    if (statement.value.type != Expression::Type::call) expected("a call");
    macro_body(statement, "endcall");
  } else {
    unsupported("tag", name, statement.line);
  }
}

void Parser::if_tag(Statement& statement) {
  statement.type = Statement::Type::choose;
  for (std::string_view word = "if"; word != "endif"; word = next().text) {
    Statement& branch = statement.body.emplace_back();
    branch.type = Statement::Type::branch;
    if (word != "else") branch.condition = tuple(false);
    branch.body = word == "else" ? block({"endif"}) : block({"elif", "else", "endif"});
  }
}

void Parser::for_tag(Statement& statement) {
  statement.type = Statement::Type::loop;
  statement.target = target();
  expect("in");
  statement.value = tuple(false);
  if (accept("if")) statement.condition = expression();
  statement.recursive = accept("recursive");
  const bool outer = std::exchange(in_loop_, true);
  statement.body = block({"else", "endfor"});
  in_loop_ = outer && !statement.recursive;
  if (next().text == "else") statement.otherwise = block_until("endfor");
  in_loop_ = outer;
}

void Parser::set_tag(Statement& statement) {
  if (at(".", 1)) {
    statement.target = named(Expression::Type::variable);
    next();
    wrap(statement.target, named(Expression::Type::attribute));
  } else {
    statement.target = target();
  }
  if (!accept("=")) return capture(statement, false, "endset");
  statement.type = Statement::Type::assign;
  statement.value = tuple();
}

void Parser::with_tag(Statement& statement) {
  statement.type = Statement::Type::scope;
  while (peek().type != Token::Type::close) {
    if (!statement.parameters.empty()) expect(",");
    statement.parameters.push_back(target());
    expect("=");
    statement.parameters.push_back(expression());
  }
  statement.body = block_until("endwith");
}

void Parser::capture(Statement& statement, bool starts_with_filter, std::string_view ending) {
  statement.type = Statement::Type::capture;
  statement.value = node(Expression::Type::variable, Text(kCaptured));
  if (starts_with_filter) filter(statement.value);
  while (accept("|")) filter(statement.value);
  statement.body = block_until(ending);
}

void Parser::parameters(Statement& statement) {
  expect("(");
  while (!accept(")")) {
    if (!statement.parameters.empty()) expect(",");
    Expression& parameter = statement.parameters.emplace_back(named(Expression::Type::named));
    add(parameter, accept("=") ? expression() : Expression());
  }
}

void Parser::macro_body(Statement& statement, std::string_view ending) {
  const std::size_t start = position_;
  const bool outer = std::exchange(in_loop_, false);
  statement.body = block_until(ending);
  in_loop_ = outer;
  const auto takes = [&](const std::string& name) {
    const auto mention = last_mention_.find(name);
    return mention != last_mention_.end() && mention->second > start &&
           std::none_of(statement.parameters.begin(), statement.parameters.end(),
                        [&](const Expression& parameter) { return parameter.name() == name; });
  };
  statement.takes_varargs = takes("varargs");
  statement.takes_kwargs = takes("kwargs");
  statement.takes_caller = takes("caller");
}

Expression Parser::target() {
  const Level level = nest();
  const auto one = [&] {
    if (!accept("(")) return named(Expression::Type::variable);
    Expression inner = target();
    expect(")");
    return inner;
  };
  Expression result = one();
  if (at(",")) wrap(result, node(Expression::Type::tuple));
  while (accept(",") && !at(")")) add(result, one());
  return result;
}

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
