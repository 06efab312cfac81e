#include "core/lib/jinja/syntax.hpp"

namespace reprise::jinja {
namespace {

using Type = Expression::Type;

/// What may keep a node from running.
struct Guard {
  /// An `if` in the same scope. Only there does Jinja let an unknown filter or test pass.
  bool close = false;
  /// Any condition, or a macro that may never be called.
  bool any = false;
};

class Checker {
 public:
  void run(const Body& body) {
    visit(body, {});
    // A template can keep a macro under any name that it binds.
    for (const Expression* callee : certain_calls_) {
      if (bound_.contains(callee->name())) continue;
      unsupported(callee->type == Type::variable ? "function" : "method", callee->name(),
                  callee->line);
    }
  }

 private:
  void visit(const Body& body, Guard outer) {
    for (const Statement& statement : body) {
      Guard guard = statement.type == Statement::Type::branch ? Guard{true, true} : outer;
      bind(statement.target);
      visit(statement.value, guard);
      visit(statement.condition, guard);
      for (const Expression& parameter : statement.parameters) {
        bind(parameter);
        visit(parameter, guard);
      }
      if (statement.type != Statement::Type::branch) guard.close = false;
      if (statement.type == Statement::Type::macro) guard.any = true;
      visit(statement.body, guard);
      visit(statement.otherwise, guard);
    }
  }

  void visit(const Expression& node, Guard guard) {
    if (node.type == Type::filter) {
      require(node.builtin, "filter", node.name(), node.line, guard.close);
      check_passed_name(node);
    }
    if (node.type == Type::test) require(node.builtin, "test", node.name(), node.line, guard.close);
    if (node.type == Type::call) note_call(node.operands[0], guard);
    if (node.type == Type::named) bind(node);
    if (node.type == Type::choice) guard = {true, true};
    for (const Expression& operand : node.operands) {
      if (node.type == Type::dict && operand.type == Type::constant) bind(operand);
      visit(operand, guard);
      if (node.type == Type::conjunction || node.type == Type::disjunction) guard.any = true;
    }
  }

  /// A builtin that Jinja has and we lack is refused anywhere: its branch is meant to run.
  static void require(const Builtin* builtin, std::string_view construct, std::string_view name,
                      int line, bool guarded) {
    if (builtin != nullptr ? builtin->run == nullptr : !guarded) unsupported(construct, name, line);
  }

  static void check_passed_name(const Expression& filter) {
    if (filter.name() != "map" || filter.operands.size() < 2) return;
    const Expression& passed = filter.operands[1];
    if (passed.type != Type::constant || !passed.value.is(Kind::string)) return;
    require(find_filter(passed.name()), "filter", passed.name(), passed.line, true);
  }

  void note_call(const Expression& callee, Guard guard) {
    bool known = true;
    if (callee.type == Type::attribute) known = is_supported_method(callee.name());
    if (callee.type == Type::variable) {
      const Builtin* function = find_function(callee.name());
      known = function != nullptr && function->run != nullptr;
      if (function != nullptr) guard.any = false;
    }
    if (!known && !guard.any) certain_calls_.push_back(&callee);
  }

  void bind(const Expression& node) {
    if (node.value.is(Kind::string)) bound_.emplace(node.name());
    if (node.type != Type::tuple) return;
    for (const Expression& part : node.operands) bind(part);
  }

  Names bound_ = {"caller", "changed", "cycle", "loop", "namespace"};
  std::vector<const Expression*> certain_calls_;
};

}  // namespace

void check(const Program& program) { Checker().run(program.body); }

}  // namespace reprise::jinja
