#include "core/lib/jinja/builtin.hpp"

#include <algorithm>

namespace reprise::jinja {
namespace {

class Function final : public Object {
 public:
  Function(const Builtin& builtin, Value self) : builtin_(builtin), self_(std::move(self)) {}

  std::string_view type() const override { return "function"; }
  bool callable() const override { return true; }
  Value call(const Arguments& arguments) override { return builtin_(self_, arguments); }
  Value bound_value() const override { return self_; }

 private:
  const Builtin& builtin_;
  Value self_;
};

}  // namespace

Value Builtin::operator()(const Value& self, const Arguments& arguments) const {
  // Filters call filters, as in map('map', 'map', ...), without passing through the interpreter.
  static thread_local int depth = 0;
  const Level level(depth, kMaxSyntaxDepth, "the nesting of filters");
  Budget::spend(2);
  return run(Call(*this, self, arguments));
}

Call::Call(const Builtin& builtin, const Value& subject, const Arguments& given)
    : self(subject), arguments(given), name_(builtin.name) {
  const std::size_t positional = given.positional.size();
  for (std::size_t i = 0; i < std::min(positional, slots_.size()); ++i) {
    slots_.at(i) = &given.positional[i];
  }
  if (builtin.parameters == "*") return;

  std::size_t count = 0;
  std::size_t named = 0;
  for (std::string_view rest = builtin.parameters; !rest.empty(); ++count) {
    const std::string_view parameter = rest.substr(0, rest.find(' '));
    rest.remove_prefix(std::min(parameter.size() + 1, rest.size()));
    if (count < positional || given.named.empty()) continue;
    slots_.at(count) = given.named.find(parameter);
    if (slots_.at(count) != nullptr) ++named;
  }
  if (positional > count || named < given.named.size()) {
    fail("{} takes no arguments but ({})", name_, builtin.parameters);
  }
}

const Value& Call::operator[](std::size_t index) const {
  if (slots_.at(index) == nullptr) fail("{} lacks argument {}", name_, index + 1);
  return *slots_.at(index);
}

Value Call::get(std::size_t index, const Value& otherwise) const {
  return slots_.at(index) != nullptr ? *slots_.at(index) : otherwise;
}

const Builtin* find_in(std::span<const Builtin> table, std::string_view name) {
  for (const Builtin& builtin : table) {
    if (builtin.name == name) return &builtin;
  }
  return nullptr;
}

const Builtin& require(const Builtin* found, std::string_view construct, std::string_view name) {
  if (found == nullptr || found->run == nullptr) unsupported(construct, name);
  return *found;
}

Value make_function(const Builtin& builtin, Value self) {
  return {std::make_shared<Function>(builtin, std::move(self))};
}

}  // namespace reprise::jinja
