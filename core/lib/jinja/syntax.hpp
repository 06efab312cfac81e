// A parsed template. It never changes, so threads share it.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "core/lib/jinja/builtin.hpp"
#include "core/lib/jinja/operators.hpp"

namespace reprise::jinja {

struct Expression {
  /// The comments list the operands.
  enum class Type : std::uint8_t {
    absent,
    constant,
    variable,
    list,
    tuple,
    dict,          ///< key, value, key, value...
    attribute,     ///< object
    item,          ///< object, key
    slice,         ///< object, start, stop, step
    call,          ///< function, arguments...
    filter,        ///< subject, arguments...
    test,          ///< subject, arguments...
    named,         ///< An argument or parameter with a name: its value, which may be absent.
    spread,        ///< *operand
    spread_named,  ///< **operand
    binary,        ///< left, right
    comparison,    ///< left, then a link for each operator in `a < b <= c`
    link,          ///< right
    sign,          ///< operand; `value` is 1 or -1
    negation,
    conjunction,
    disjunction,
    choice,  ///< value, condition, alternative
  };

  Type type = Type::absent;
  Operator op = Operator::add;
  int line = 0;
  int height = 0;
  Value value;                       ///< A constant, or the node's name as a string.
  const Builtin* builtin = nullptr;  ///< Of a filter or test; null if it is unknown.
  std::vector<Expression> operands;

  bool present() const { return type != Type::absent; }
  std::string_view name() const { return value.text().view(); }
};

struct Statement;
using Body = std::vector<Statement>;

struct Statement {
  /// The comments list the members in use.
  enum class Type : std::uint8_t {
    print,       ///< value
    choose,      ///< body, which holds branches
    branch,      ///< condition (absent for else), body
    loop,        ///< target, value, condition, body, otherwise
    assign,      ///< target, value
    capture,     ///< target (absent to print), value (filters on the variable kCaptured), body
    macro,       ///< target, parameters, body
    call_block,  ///< value, and the caller's parameters and body
    scope,       ///< parameters (target, value, target, value...), body
    leave_loop,
    next_item,
  };

  Type type = Type::print;
  int line = 0;
  bool recursive = false;
  /// A macro takes further arguments if it mentions `varargs`, `kwargs` or `caller`.
  bool takes_varargs = false;
  bool takes_kwargs = false;
  bool takes_caller = false;
  Expression target;
  Expression value;
  Expression condition;
  std::vector<Expression> parameters;
  Body body;
  Body otherwise;
};

/// Holds what a set or filter block printed. No template can spell it.
inline constexpr std::string_view kCaptured = "the block's text";

using Names = std::set<std::string, std::less<>>;

struct Program {
  Body body;
  Names variables;  ///< All that it mentions.
};

Program parse(std::string_view source);

/// Throws for a filter, test, method or function that is not supported, unless the template may
/// get by without it: real ones keep such things for other engines, in branches that are not taken.
void check(const Program& program);

}  // namespace reprise::jinja
