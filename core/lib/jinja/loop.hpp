// The variable `loop` of a for block.
#pragma once

#include <functional>
#include <optional>

#include "core/lib/jinja/value.hpp"

namespace reprise::jinja {

/// The variable `loop`. As in Jinja, an item meets the loop's condition only when it is needed, so
/// the condition sees what the body did to a namespace.
class Loop final : public Object {
 public:
  struct Source {
    Value items;
    std::function<bool(const Value&)> accepts;   ///< Empty if there is no condition.
    std::function<Value(const Value&)> recurse;  ///< Empty unless the loop is recursive.
    int depth = 0;
  };

  explicit Loop(Source source) : source_(std::move(source)) {}

  /// Makes item `index` the current one and returns it, if there is one.
  std::optional<Value> visit(std::size_t index);
  /// Lets go of all that it holds. A template can keep `loop` for longer than the loop runs.
  void finish();

  std::string_view type() const override { return "loop"; }
  Value attribute(const Text& name) override;
  bool callable() const override { return true; }
  Value call(const Arguments& arguments) override;

  /// The methods `cycle` and `changed`, which are called where they are named.
  std::optional<Value> call_method(std::string_view name, const Arguments& arguments);

 private:
  std::optional<Value> item(std::size_t index);
  std::size_t length();

  Source source_;
  bool finished_ = false;
  std::size_t index_ = 0;
  std::size_t examined_ = 0;
  List accepted_;  ///< Positions in the source.
  Value last_seen_;
};

}  // namespace reprise::jinja
