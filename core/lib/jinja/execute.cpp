#include <algorithm>

#include "core/lib/jinja/access.hpp"
#include "core/lib/jinja/interpreter.hpp"
#include "core/lib/jinja/loop.hpp"
#include "core/lib/jinja/print.hpp"

namespace reprise::jinja {
namespace {

struct RunningLoop {
  std::shared_ptr<Loop> loop;
  ~RunningLoop() { loop->finish(); }
};

}  // namespace

class Interpreter::Macro final : public Object {
 public:
  Macro(Interpreter& owner, const Statement& definition, Scope& home)
      : owner_(owner), definition_(definition), home_(home.handle()) {}

  std::string_view type() const override { return "macro"; }
  bool callable() const override { return true; }

  Value call(const Arguments& arguments) override {
    const Level level = owner_.descend();
    const auto home = home_.lock();
    if (!home) fail("a macro is called after the block that defined it has ended");
    Scope scope(*home);
    owner_.bind_arguments(definition_, arguments, scope);
    Text out;
    owner_.execute(definition_.body, scope, out);
    return out;
  }

 private:
  Interpreter& owner_;
  const Statement& definition_;
  std::weak_ptr<const Scope*> home_;
};

Text Interpreter::run(const Body& body) {
  Scope scope(nullptr);
  Text out;
  execute(body, scope, out);
  return out;
}

Interpreter::Flow Interpreter::execute(const Body& body, Scope& scope, Text& out) {
  const Level level = descend();
  for (const Statement& statement : body) {
    line_ = statement.line;
    Budget::spend();
    if (const Flow flow = execute(statement, scope, out); flow != Flow::onward) return flow;
  }
  return Flow::onward;
}

Interpreter::Flow Interpreter::execute(const Statement& statement, Scope& scope, Text& out) {
  switch (statement.type) {
    case Statement::Type::print:
      out.append(to_text(evaluate(statement.value, scope)));
      break;
    case Statement::Type::choose:
      for (const Statement& branch : statement.body) {
        if (!branch.condition.present() || evaluate(branch.condition, scope).truthy()) {
          return execute(branch.body, scope, out);
        }
      }
      break;
    case Statement::Type::branch:
      break;
    case Statement::Type::loop:
      return run_loop(statement, evaluate(statement.value, scope), 0, scope, out);
    case Statement::Type::assign:
      assign(statement.target, evaluate(statement.value, scope), scope);
      break;
    case Statement::Type::capture:
      return run_capture(statement, scope, out);
    case Statement::Type::macro:
      assign(statement.target, {std::make_shared<Macro>(*this, statement, scope)}, scope);
      break;
    case Statement::Type::call_block:
      run_call_block(statement, scope, out);
      break;
    case Statement::Type::scope:
      return run_scope(statement, scope, out);
    case Statement::Type::leave_loop:
      return Flow::leave_loop;
    case Statement::Type::next_item:
      return Flow::next_item;
  }
  return Flow::onward;
}

Interpreter::Flow Interpreter::run_loop(const Statement& statement, const Value& items, int depth,
                                        Scope& scope, Text& out) {
  const Level level = descend();
  Loop::Source source{.items = iterate(items), .depth = depth};
  if (statement.condition.present()) {
    source.accepts = [&](const Value& item) {
      Scope inner(&scope);
      assign(statement.target, item, inner);
      return evaluate(statement.condition, inner).truthy();
    };
  }
  if (statement.recursive) {
    source.recurse = [&](const Value& children) {
      Text text;
      run_loop(statement, children, depth + 1, scope, text);
      return Value(text);
    };
  }
  const RunningLoop running{std::make_shared<Loop>(std::move(source))};
  const Value variable(running.loop);

  // Jinja runs the else block unless the body has once run to its end.
  bool completed = false;
  for (std::size_t i = 0; const std::optional<Value> item = running.loop->visit(i); ++i) {
    Budget::spend(2);
    Scope inner(&scope);
    inner.set("loop", variable);
    assign(statement.target, *item, inner);
    const Flow flow = execute(statement.body, inner, out);
    if (flow == Flow::leave_loop) break;
    completed = completed || flow == Flow::onward;
  }
  Scope inner(&scope);
  return completed ? Flow::onward : execute(statement.otherwise, inner, out);
}

Interpreter::Flow Interpreter::run_capture(const Statement& statement, Scope& scope, Text& out) {
  Scope inner(&scope);
  Text text;
  if (const Flow flow = execute(statement.body, inner, text); flow != Flow::onward) return flow;
  inner.set(kCaptured, text);
  const Value result = evaluate(statement.value, inner);
  if (statement.target.present()) {
    assign(statement.target, result, scope);
  } else {
    out.append(result.text());
  }
  return Flow::onward;
}

Interpreter::Flow Interpreter::run_scope(const Statement& statement, Scope& scope, Text& out) {
  Scope inner(&scope);
  for (std::size_t i = 0; i < statement.parameters.size(); i += 2) {
    assign(statement.parameters[i], evaluate(statement.parameters[i + 1], scope), inner);
  }
  return execute(statement.body, inner, out);
}

void Interpreter::run_call_block(const Statement& statement, Scope& scope, Text& out) {
  const Value caller(std::make_shared<Macro>(*this, statement, scope));
  out.append(to_text(call(statement.value, scope, &caller)));
}

void Interpreter::bind_arguments(const Statement& macro, const Arguments& arguments, Scope& scope) {
  const auto& [positional, named] = arguments;
  Dict taken;
  for (std::size_t i = 0; i < macro.parameters.size(); ++i) {
    const Expression& parameter = macro.parameters[i];
    const Value* given = i < positional.size() ? &positional[i] : named.find(parameter.value);
    if (given != nullptr && i >= positional.size()) taken.set(parameter.value, {});
    scope.set(parameter.name(), given != nullptr ? *given : evaluate(parameter.operands[0], scope));
  }
  if (macro.takes_caller) {
    const Value* caller = named.find("caller");
    scope.set("caller", caller != nullptr ? *caller : Value());
    taken.set("caller", {});
  }

  List varargs;
  for (std::size_t i = macro.parameters.size(); i < positional.size(); ++i) {
    if (!macro.takes_varargs) fail("the macro takes at most {} arguments", macro.parameters.size());
    varargs.add(positional[i]);
  }
  Dict kwargs;
  for (const auto& [name, value] : named) {
    if (taken.find(name) != nullptr) continue;
    if (!macro.takes_kwargs) fail("the macro cannot take {} by name", quote(name.text().view()));
    kwargs.set(name, value);
  }
  if (macro.takes_varargs) scope.set("varargs", Value(std::move(varargs), Kind::tuple));
  if (macro.takes_kwargs) scope.set("kwargs", std::move(kwargs));
}

void Interpreter::assign(const Expression& target, const Value& value, Scope& scope) {
  if (target.type == Expression::Type::variable) return scope.set(target.name(), value);
  if (target.type == Expression::Type::attribute) {
    const Value owner = evaluate(target.operands[0], scope);
    Dict* fields = owner.is(Kind::object) ? owner.object().fields() : nullptr;
    if (fields == nullptr) owner.mismatch("a namespace");
    return fields->set(target.value, value);
  }
  const Value parts = iterate(value);
  if (parts.items().size() != target.operands.size()) {
    fail("cannot unpack {} values into {} names", parts.items().size(), target.operands.size());
  }
  for (std::size_t i = 0; i < target.operands.size(); ++i) {
    assign(target.operands[i], parts.items()[i], scope);
  }
}

}  // namespace reprise::jinja
