#include "core/lib/jinja/access.hpp"
#include "core/lib/jinja/interpreter.hpp"
#include "core/lib/jinja/loop.hpp"

namespace reprise::jinja {
namespace {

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
