// Jinja's tests: what may follow `is`.
#include "core/lib/jinja/builtin.hpp"
#include "core/lib/jinja/operators.hpp"
#include "core/lib/jinja/print.hpp"

namespace reprise::jinja {
namespace {

template <Kind... kinds>
Value is_any(const Call& call) {
  return (call.self.is(kinds) || ...);
}

template <Operator op>
Value holds(const Call& call) {
  return operate(op, call.self, call[0]);
}

template <bool wanted>
Value is_boolean(const Call& call) {
  return call.self.is(Kind::boolean) && call.self.truthy() == wanted;
}

Value leaves(const Call& call, const Value& divisor, int remainder) {
  return operate(Operator::modulo, call.self, divisor) == remainder;
}

Value passes(const Call& call, std::string_view method) {
  return (*find_method(Kind::string, method))(to_text(call.self));
}

// Jinja's undefined value has a length and can be looped over, indexed and called, if only to fail.
Value is_sequence(const Call& call) {
  return call.self.is_indexed() || is_any<Kind::undefined, Kind::string, Kind::dict>(call).truthy();
}

Value is_iterable(const Call& call) { return call.self.has_items() || is_sequence(call).truthy(); }

Value is_callable(const Call& call) {
  return call.self.is(Kind::undefined) ||
         (call.self.is(Kind::object) && call.self.object().callable());
}

Value is_same(const Call& call) {
  return !call.self.is(Kind::undefined) && call.self.kind() == call[0].kind() &&
         call.self.address() == call[0].address() && call.self == call[0];
}

template <const Builtin* (*find)(std::string_view)>
Value is_name(const Call& call) {
  return call.self.is(Kind::string) && find(call.self.text().view()) != nullptr;
}

constexpr Builtin kTests[] = {
    {"boolean", "", is_any<Kind::boolean>},
    {"callable", "", is_callable},
    {"defined", "", [](const Call& c) -> Value { return !c.self.is(Kind::undefined); }},
    {"divisibleby", "num", [](const Call& c) { return leaves(c, c[0], 0); }},
    {"escaped", "", [](const Call& c) -> Value { return c.self.is_markup(); }},
    {"even", "", [](const Call& c) { return leaves(c, 2, 0); }},
    {"false", "", is_boolean<false>},
    {"filter", "", is_name<find_filter>},
    {"float", "", is_any<Kind::real>},
    {"in", "seq", holds<Operator::in>},
    {"integer", "", is_any<Kind::integer>},
    {"iterable", "", is_iterable},
    {"lower", "", [](const Call& c) { return passes(c, "islower"); }},
    {"mapping", "", is_any<Kind::dict>},
    {"none", "", is_any<Kind::none>},
    {"number", "", is_any<Kind::boolean, Kind::integer, Kind::real>},
    {"odd", "", [](const Call& c) { return leaves(c, 2, 1); }},
    {"sameas", "other", is_same},
    {"sequence", "", is_sequence},
    {"string", "", is_any<Kind::string>},
    {"test", "", is_name<find_test>},
    {"true", "", is_boolean<true>},
    {"undefined", "", is_any<Kind::undefined>},
    {"upper", "", [](const Call& c) { return passes(c, "isupper"); }},

    {"==", "other", holds<Operator::equal>},
    {"eq", "other", holds<Operator::equal>},
    {"equalto", "other", holds<Operator::equal>},
    {"!=", "other", holds<Operator::unequal>},
    {"ne", "other", holds<Operator::unequal>},
    {"<", "other", holds<Operator::less>},
    {"lt", "other", holds<Operator::less>},
    {"lessthan", "other", holds<Operator::less>},
    {"<=", "other", holds<Operator::less_or_equal>},
    {"le", "other", holds<Operator::less_or_equal>},
    {">", "other", holds<Operator::greater>},
    {"gt", "other", holds<Operator::greater>},
    {"greaterthan", "other", holds<Operator::greater>},
    {">=", "other", holds<Operator::greater_or_equal>},
    {"ge", "other", holds<Operator::greater_or_equal>},
};

}  // namespace

const Builtin* find_test(std::string_view name) { return find_in(kTests, name); }

}  // namespace reprise::jinja
