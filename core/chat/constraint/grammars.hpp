// Turns what a request asks of its reply into a Constraint: a schema for the answer, a choice of
// tools, or a limit on reasoning. reply_plan.hpp settles what is allowed, reply_layout.hpp spells
// that in the model's syntax as an automaton, and reply_constraint.hpp turns the automaton into
// masks.
//
// Reasoning is free before a constrained answer, but the reply cannot end in it. The arguments of a
// call that is neither strict nor forced are left to the parser. A request that rules nothing out
// gets no constraint.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/chat/reply/parser.hpp"
#include "core/engine/scheduler/constraint.hpp"

namespace reprise {

class Tokenizer;

struct OutputOptions {
  struct Tool {
    std::string name;        ///< As the model writes it.
    std::string parameters;  ///< A JSON Schema, as text. Empty allows any object.
    bool strict = false;     ///< Its arguments follow the schema even when the call is not forced.
  };
  enum class Calls { automatic, none, required, named };

  /// A JSON Schema for the answer, as text: {"type": "object"} for any object. Empty: free text.
  std::string answer_schema;
  /// What no mask can enforce of that schema is checked on the finished answer.
  bool strict_answer = false;
  /// The schema is a string's, and the answer is that string itself.
  bool unquoted_answer = false;
  std::vector<Tool> tools;  ///< Those that may be called now.
  /// The names of tools that the prompt shows, but that may not be called now.
  std::vector<std::string> withdrawn;
  Calls calls = Calls::automatic;
  std::string named;      ///< The tool, with Calls::named.
  bool one_call = false;  ///< At most one call.
  /// The reasoning is ended once it has this many tokens.
  std::optional<std::uint32_t> reasoning_budget;
  /// The model has had results since its last reply. Words are then more likely its answer than
  /// the preface to a call.
  bool follows_results = false;
  /// What the prompt has already written of the reply, as transcript::reply_start_to_read gives it.
  std::string reply_start;
  /// Unless null, it is called before compiling them takes so many more bytes. It may throw.
  std::function<void(std::uint64_t bytes)> make_room;
};

/// How the reply to these output options is read.
ReplyParser::Options parsing_for(const OutputOptions& output_options, const ReplySyntax& syntax);

struct ConstrainedReply {
  std::shared_ptr<Constraint> constraint;  ///< Null if the output options rule nothing out.
  std::vector<std::string> warnings;       ///< What is not enforced.
  /// Makes a like constraint for another reply, and compiles nothing. Null if `constraint` is.
  std::function<std::shared_ptr<Constraint>()> another;
};

/// One for each model; any number of threads may use it at once. It holds nothing until a request
/// needs a constraint, and then an index of the vocabulary.
class Grammars {
 public:
  /// `markers` are the control tokens that show their text in a reply, and `exact` the tokens that
  /// are markers only as themselves. Both are those of all the model's templates.
  Grammars(std::shared_ptr<const Tokenizer> tokenizer, std::vector<Token> end_tokens,
           std::vector<Token> markers = {}, std::vector<ExactToken> exact = {});
  ~Grammars();

  /// Throws Error, for a 400, if a schema is malformed, too large or cannot be satisfied, if a
  /// call is required and no such tool may be called, or if the output options rule the reply start
  /// out; and what `make_room` throws. The constraint may outlive this object.
  ConstrainedReply constrain(const OutputOptions& output_options, const ReplySyntax& syntax) const;

  /// The most memory that it holds for this vocabulary, requests' own grammars aside.
  static std::uint64_t memory_bound(const Tokenizer& tokenizer);

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace reprise
