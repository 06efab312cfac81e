#include <algorithm>

#include "core/lib/jinja/parser.hpp"

namespace reprise::jinja {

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

}  // namespace reprise::jinja
