// Small faults in a graph, for a backend to compute or a family to describe.
#pragma once

#include <reprise/graph.hpp>
#include <string>

/// Whether the fault has the form "OP: CHANGE [NAME] [NUMBER]". graph_faults.cpp lists the changes.
inline bool is_graph_fault(std::string_view fault) { return fault.find(": ") != fault.npos; }

/// Returns the graph with that change in each node of the op, which may be "*" for all that
/// compute.
reprise::sdk::Graph with_fault(reprise::sdk::Graph graph, const std::string& fault);
