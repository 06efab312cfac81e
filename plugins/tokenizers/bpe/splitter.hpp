// The pre-tokenizer: regular expressions that cut a text into words.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "vocabulary.hpp"

struct pcre2_real_code_8;

namespace reprise::bpe {

/// Cuts text into the words that merges never cross. Any number of threads may use it at once.
class Splitter {
 public:
  /// Throws sdk::Failure, naming `origin`, for a pattern that is not valid or not supported.
  Splitter(const std::vector<SplitRule>& rules, std::string origin);

  /// Returns parts of `text`, in order and none empty. A byte that is not UTF-8 is a word of its
  /// own. Throws sdk::Failure if a pattern takes more than linear time or 128 MiB of stack.
  std::vector<std::string_view> split(std::string_view text) const;

 private:
  struct Rule {
    std::shared_ptr<const pcre2_real_code_8> pattern;
    bool keep_gaps = true;
  };
  class Run;

  std::string origin_;
  std::vector<Rule> rules_;
};

}  // namespace reprise::bpe
