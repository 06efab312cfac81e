// What the searches of `reprise compare` find.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/cli/compare/rounding.hpp"

namespace reprise::compare {

/// A node at which results differ.
struct Finding {
  std::string setup;  ///< The name of the one whose graph the numbers are of.
  sdk::Value index = 0;
  sdk::Node node;
  Errors errors = {};
  std::optional<Excess> excess = {};  ///< Empty if rounding explains it, or if there is no result.
  /// For a fault that shows only when several nodes run in one graph: those, this one last.
  std::vector<sdk::Value> together = {};
  std::string remark = {};  ///< Whatever else is known of the cause, for people.
};

/// Over all the nodes of one op.
struct OpErrors {
  std::size_t nodes = 0;
  std::size_t faults = 0;
  double median = 0;  ///< The highest of the nodes' medians.
  double worst = 0;
};

struct Findings {
  std::optional<Finding> first_difference;  ///< The first that is beyond single precision.
  std::optional<Finding> first_fault;
  std::map<std::string, OpErrors> ops;
  std::vector<std::string> left_out;  ///< What could not be compared, and why.
};

}  // namespace reprise::compare
