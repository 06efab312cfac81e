// Renders a template by walking its syntax tree.
#pragma once

#include <memory>
#include <vector>

#include "core/lib/jinja/syntax.hpp"

namespace reprise::jinja {

/// The variables of a block. Scopes live on the stack and nothing owns them, so a macro that is
/// kept in the scope that it sees makes no cycle.
class Scope {
 public:
  explicit Scope(const Scope* parent) : parent_(parent) {}
  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;

  /// `name` must outlive the scope.
  void set(std::string_view name, Value value) {
    Budget::spend(1 + variables_.size() / 4);
    for (auto& variable : variables_) {
      if (variable.first != name) continue;
      variable.second = std::move(value);
      return;
    }
    holding_.add(2 * sizeof(variables_[0]));
    variables_.emplace_back(name, std::move(value));
  }

  const Value* find(std::string_view name) const {
    for (const Scope* scope = this; scope != nullptr; scope = scope->parent_) {
      Budget::spend((scope->variables_.size() + 2) / 4);
      for (const auto& variable : scope->variables_) {
        if (variable.first == name) return &variable.second;
      }
    }
    return nullptr;
  }

  /// Expires with the scope.
  std::weak_ptr<const Scope*> handle() {
    if (!self_) self_ = std::make_shared<const Scope*>(this);
    return self_;
  }

 private:
  const Scope* parent_;
  Holding holding_;
  std::vector<std::pair<std::string_view, Value>> variables_;
  std::shared_ptr<const Scope*> self_;
};

/// One rendering.
class Interpreter {
 public:
  explicit Interpreter(const Dict& variables) : variables_(variables) {}
  ~Interpreter();
  Interpreter(const Interpreter&) = delete;
  Interpreter& operator=(const Interpreter&) = delete;

  Text run(const Body& body);
  /// Where it is, or where it failed.
  int line() const { return line_; }

 private:
  enum class Flow { onward, leave_loop, next_item };
  class Macro;
  class NamespaceMaker;

  Flow execute(const Body& body, Scope& scope, Text& out);
  Flow execute(const Statement& statement, Scope& scope, Text& out);
  Flow run_loop(const Statement& statement, const Value& items, int depth, Scope& scope, Text& out);
  Flow run_capture(const Statement& statement, Scope& scope, Text& out);
  Flow run_scope(const Statement& statement, Scope& scope, Text& out);
  void run_call_block(const Statement& statement, Scope& scope, Text& out);
  void bind_arguments(const Statement& macro, const Arguments& arguments, Scope& scope);
  void assign(const Expression& target, const Value& value, Scope& scope);

  Value evaluate(const Expression& node, const Scope& scope);
  Value look_up(const Expression& node, const Scope& scope);
  Value collect(const Expression& node, const Scope& scope);
  Value apply(const Expression& node, const Scope& scope);
  Value compare(const Expression& node, const Scope& scope);
  Value choose(const Expression& node, const Scope& scope);
  Value run_builtin(const Expression& node, const Scope& scope);
  Value call(const Expression& node, const Scope& scope, const Value* caller = nullptr);
  Arguments gather_arguments(const Expression& node, const Scope& scope);

  Level descend() { return {depth_, kMaxRunDepth, "the recursion"}; }

  const Dict& variables_;
  /// Namespaces can hold each other, so all are kept to the end and then emptied.
  std::vector<std::shared_ptr<Object>> namespaces_;
  int line_ = 0;
  int depth_ = 0;
};

}  // namespace reprise::jinja
