// Turns a template's tokens into a syntax tree, by recursive descent.
#pragma once

#include <map>

#include "core/lib/jinja/lexer.hpp"
#include "core/lib/jinja/syntax.hpp"

namespace reprise::jinja {

class Parser {
 public:
  explicit Parser(std::string_view source) : tokens_(tokenize(source)) {}
  Program program();

 private:
  using Words = std::initializer_list<std::string_view>;

  const Token& peek(std::size_t ahead = 0) const;
  const Token& next();
  /// Whether the next token is this name or symbol.
  bool at(std::string_view word, std::size_t ahead = 0) const;
  bool accept(std::string_view word);
  void expect(std::string_view word);
  const Token& expect(Token::Type type, std::string_view what);
  [[noreturn]] void expected(std::string_view what) const;
  Level nest() { return {depth_, kMaxSyntaxDepth, "the nesting", peek().line}; }

  /// Reads the rest of the opening tag, then statements. Stops at the name of one of `endings`.
  Body block(Words endings);
  Body block_until(std::string_view ending);
  Body statements(Words endings);
  void tag(Statement& statement);
  void if_tag(Statement& statement);
  void for_tag(Statement& statement);
  void set_tag(Statement& statement);
  void with_tag(Statement& statement);
  void capture(Statement& statement, bool starts_with_filter, std::string_view ending);
  void macro_body(Statement& statement, std::string_view ending);
  void parameters(Statement& statement);
  Expression target();

  /// Expressions separated by commas, or one alone.
  Expression tuple(bool with_choice = true);
  Expression expression();
  /// Operators of `precedence` and above.
  Expression operation(int precedence = 0);
  void comparison(Expression& left);
  Expression unary();
  Expression primary();
  Expression number();
  Expression collection(Expression::Type type, std::string_view closing);
  void postfixes(Expression& subject);
  void subscript(Expression& subject);
  void filters(Expression& subject);
  void filter(Expression& subject);
  void test(Expression& subject);
  void arguments(Expression& call);

  Expression node(Expression::Type type, Value value = {}) const;
  /// A node that is named by the next token.
  Expression named(Expression::Type type);
  /// Makes `subject` the first operand of `outer`, and puts that in its place.
  static void wrap(Expression& subject, Expression outer);
  static void add(Expression& parent, Expression operand);

  std::vector<Token> tokens_;
  std::size_t position_ = 0;
  int line_ = 1;  ///< Of the token that was read last.
  int depth_ = 0;
  bool in_loop_ = false;
  std::map<std::string, std::size_t> last_mention_;  ///< For each variable, a token's position.
};

}  // namespace reprise::jinja
