#pragma once

#include <filesystem>
#include <memory>
#include <string_view>
#include <vector>

#include "core/chat/tokenizer/vocabulary.hpp"

struct pcre2_real_code_8;

namespace reprise {

/// Cuts text into the words that merges never cross. Any number of threads may use it at once.
class Splitter {
 public:
  /// Throws Error, naming `origin`, for a pattern that is not valid or not supported.
  Splitter(const std::vector<SplitRule>& rules, std::filesystem::path origin);

  /// Parts of `text`, in order, none empty. A byte that is not UTF-8 is a word of its own.
  std::vector<std::string_view> split(std::string_view text) const;

 private:
  struct Rule {
    std::shared_ptr<const pcre2_real_code_8> pattern;
    bool keep_gaps = true;
  };
  class Run;

  std::filesystem::path origin_;
  std::vector<Rule> rules_;
};

}  // namespace reprise
