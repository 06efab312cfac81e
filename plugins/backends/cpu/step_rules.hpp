#pragma once

#include <reprise/backend.hpp>

namespace reprise::cpu {

/// What a graph and its limits ask of a step. The checks throw.
class StepRules {
 public:
  StepRules(const sdk::Graph& graph, sdk::Limits limits) : limits_(std::move(limits)) {
    limits_.lender_graph.reset();
    for (const sdk::Node& node : graph.nodes) {
      if (node.op == "input") takes_inputs_ = true;
      if (node.op == "join") joined_ = node.integer("count");
      if (node.op == "join" || node.op == "mutual_attention") takes_whole_sequences_ = true;
    }
  }

  void check_feed(const sdk::Feed& feed, std::size_t length) const {
    const std::size_t count = feed.tokens.size();
    require(length + count <= limits_.context && feed.output_count <= count / joined_,
            "a feed passes the context, or wants more logits than it has tokens");
    require(feed.draft_count <= std::min<std::size_t>(count, limits_.draft_tokens),
            "a feed has more tentative tokens than it has tokens, or than the limits allow");
    require(!takes_inputs_ || feed.inputs != nullptr || count == 0,
            "a feed lacks the inputs that its graph takes");
    require(!takes_whole_sequences_ || (length == 0 && count % joined_ == 0),
            "a feed of this graph must be the whole of its sequence, in whole groups of tokens");
    for (std::size_t i = 0; feed.lookahead != nullptr && i < count; ++i) {
      require(feed.lookahead[i] <= (i + 1 < count ? feed.lookahead[i + 1] + std::size_t{1} : 0),
              "a token of a feed looks past the feed's end, or further than the next token");
    }
  }

  void check_step(std::size_t tokens, std::size_t outputs) const {
    require(tokens <= limits_.step_tokens && outputs <= limits_.step_outputs,
            "a step passes the limits that the model was loaded with");
  }

 private:
  static void require(bool holds, const char* fault) {
    if (!holds) throw sdk::Failure(fault);
  }

  sdk::Limits limits_;
  bool takes_inputs_ = false;
  bool takes_whole_sequences_ = false;
  std::size_t joined_ = 1;
};

}  // namespace reprise::cpu
