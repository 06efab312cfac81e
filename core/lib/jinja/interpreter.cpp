#include "core/lib/jinja/interpreter.hpp"

#include <algorithm>
#include "core/lib/jinja/access.hpp"
#include "core/lib/jinja/loop.hpp"
#include "core/lib/jinja/print.hpp"

namespace reprise::jinja {
namespace {

struct RunningLoop {
  std::shared_ptr<Loop> loop;
  ~RunningLoop() { loop->finish(); }
};

using Type = Expression::Type;

class Namespace final : public Object {
 public:
  explicit Namespace(Dict fields) : fields_(std::move(fields)) {}

  std::string_view type() const override { return "namespace"; }
  Dict* fields() override { return &fields_; }
  Value attribute(const Text& name) override {
    const Value* field = fields_.find(name);
    return field != nullptr ? *field : Value::undefined(name);
  }

 private:
  Dict fields_;
};

Value call_method(const Value& self, const Expression& callee, const Arguments& arguments) {
  const std::string_view name = callee.name();
  if (const Builtin* method = find_method(self.kind(), name)) {
    return require(method, "method", name)(self, arguments);
  }
  if (auto* loop = self.is(Kind::object) ? dynamic_cast<Loop*>(&self.object()) : nullptr) {
    if (std::optional<Value> result = loop->call_method(name, arguments)) return *result;
  }
  const Value function = get_attribute(self, callee.value.text());
  if (!function.is(Kind::undefined)) return function.object().call(arguments);
  if (is_supported_method(name)) fail("{} has no method {}", self.describe(), quote(name));
  unsupported("method", name);
}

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

class Interpreter::NamespaceMaker final : public Object {
 public:
  explicit NamespaceMaker(Interpreter& owner) : owner_(owner) {}

  std::string_view type() const override { return "function"; }
  bool callable() const override { return true; }
  Value call(const Arguments& arguments) override {
    return owner_.namespaces_.emplace_back(std::make_shared<Namespace>(make_dict(arguments)));
  }

 private:
  Interpreter& owner_;
};

Interpreter::~Interpreter() {
  for (const auto& object : namespaces_) object->fields()->clear();
}

Value Interpreter::evaluate(const Expression& node, const Scope& scope) {
  const Level level = descend();
  Budget::spend();
  switch (node.type) {
    case Type::absent:
    case Type::constant:
      return node.value;
    case Type::variable:
      return look_up(node, scope);
    case Type::list:
    case Type::tuple:
    case Type::dict:
      return collect(node, scope);
    case Type::call:
      return call(node, scope);
    case Type::filter:
    case Type::test:
      return run_builtin(node, scope);
    case Type::comparison:
      return compare(node, scope);
    case Type::conjunction:
    case Type::disjunction:
    case Type::choice:
      return choose(node, scope);
    default:
      return apply(node, scope);
  }
}

Value Interpreter::look_up(const Expression& node, const Scope& scope) {
  if (const Value* local = scope.find(node.name())) return *local;
  if (const Value* given = variables_.find(node.value)) return *given;
  if (node.name() == "namespace") return {std::make_shared<NamespaceMaker>(*this)};
  const Builtin* function = find_function(node.name());
  if (function != nullptr && function->run != nullptr) return make_function(*function);
  return Value::undefined(node.value.text());
}

Value Interpreter::collect(const Expression& node, const Scope& scope) {
  List items;
  for (const Expression& operand : node.operands) items.add(evaluate(operand, scope));
  if (node.type != Type::dict) {
    return {std::move(items), node.type == Type::list ? Kind::list : Kind::tuple};
  }
  Dict dict;
  for (std::size_t i = 0; i < items.size(); i += 2) dict.set(items[i], items[i + 1]);
  return dict;
}

Value Interpreter::apply(const Expression& node, const Scope& scope) {
  const auto operand = [&](std::size_t index) {
    Value value = evaluate(node.operands[index], scope);
    line_ = node.line;
    return value;
  };
  const Value first = operand(0);
  if (node.type == Type::attribute) return get_attribute(first, node.value.text());
  if (node.type == Type::negation) return !first.truthy();
  if (node.type == Type::sign) {
    if (!first.is_number()) first.mismatch("a number");
    return operate(Operator::multiply, first, node.value);
  }
  const Value second = operand(1);
  if (node.type == Type::item) return get_item(first, second);
  if (node.type == Type::binary) return operate(node.op, first, second);
  const Value third = operand(2);
  return get_slice(first, second, third, operand(3));
}

Value Interpreter::compare(const Expression& node, const Scope& scope) {
  Value left = evaluate(node.operands[0], scope);
  for (const Expression& link : std::span(node.operands).subspan(1)) {
    Value right = evaluate(link.operands[0], scope);
    line_ = link.line;
    if (!operate(link.op, left, right).truthy()) return false;
    left = std::move(right);
  }
  return true;
}

Value Interpreter::choose(const Expression& node, const Scope& scope) {
  if (node.type == Type::choice) {
    return evaluate(node.operands[evaluate(node.operands[1], scope).truthy() ? 0 : 2], scope);
  }
  Value left = evaluate(node.operands[0], scope);
  if (left.truthy() == (node.type == Type::disjunction)) return left;
  return evaluate(node.operands[1], scope);
}

Value Interpreter::run_builtin(const Expression& node, const Scope& scope) {
  const Value subject = evaluate(node.operands[0], scope);
  const Arguments arguments = gather_arguments(node, scope);
  const char* construct = node.type == Type::filter ? "filter" : "test";
  return require(node.builtin, construct, node.name())(subject, arguments);
}

Value Interpreter::call(const Expression& node, const Scope& scope, const Value* caller) {
  const Expression& callee = node.operands[0];
  const bool is_method = callee.type == Type::attribute;
  const Value subject = evaluate(is_method ? callee.operands[0] : callee, scope);
  Arguments arguments = gather_arguments(node, scope);
  if (caller != nullptr) arguments.named.set("caller", *caller);
  if (is_method) return call_method(subject, callee, arguments);
  if (subject.is(Kind::undefined) && callee.type == Type::variable) {
    unsupported("function", callee.name());
  }
  return subject.object().call(arguments);
}

Arguments Interpreter::gather_arguments(const Expression& node, const Scope& scope) {
  Arguments arguments;
  for (const Expression& argument : std::span(node.operands).subspan(1)) {
    const bool plain = argument.type < Type::named || argument.type > Type::spread_named;
    Value value = evaluate(plain ? argument : argument.operands[0], scope);
    if (plain) {
      arguments.positional.add(std::move(value));
    } else if (argument.type == Type::named) {
      arguments.named.set(argument.value, std::move(value));
    } else if (argument.type == Type::spread) {
      value = iterate(value);
      for (const Value& item : value.items()) arguments.positional.add(item);
    } else {
      for (const auto& [name, item] : value.dict()) arguments.named.set(name.text(), item);
    }
  }
  line_ = node.line;
  return arguments;
}

}  // namespace reprise::jinja
