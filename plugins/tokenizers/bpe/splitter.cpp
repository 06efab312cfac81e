#include "splitter.hpp"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <fmt/format.h>
#include <pcre2.h>

#include <algorithm>
#include <array>
#include <limits>

#include "../shared/refusals.hpp"
#include "../shared/unicode.hpp"

namespace reprise::bpe {
namespace {

constexpr std::size_t kMaxRules = 32;

template <class Object>
using Owned = std::unique_ptr<Object, void (*)(Object*)>;

PCRE2_SPTR as_subject(std::string_view text) { return reinterpret_cast<PCRE2_SPTR>(text.data()); }

std::string pcre2_message(int code) {
  std::array<PCRE2_UCHAR, 256> message{};
  pcre2_get_error_message(code, message.data(), message.size());
  return reinterpret_cast<const char*>(message.data());
}

/// Patterns are written for Oniguruma, whose \s does not take U+180E as PCRE2's does.
std::string with_unicode_spaces(std::string_view pattern) {
  std::string result;
  while (!pattern.empty()) {
    const std::string_view item = pattern.substr(0, pattern.front() == '\\' ? 2 : 1);
    result += item == "\\s" ? "\\p{White_Space}" : item == "\\S" ? "\\P{White_Space}" : item;
    pattern.remove_prefix(item.size());
  }
  return result;
}

std::shared_ptr<const pcre2_code> compile(const std::string& written, const std::string& origin) {
  const auto refuse = [&](std::string_view reason) {
    decline(origin, fmt::format("splits text by {}, which is not supported ({}); use another "
                                "model",
                                quote(written), reason));
  };
  // PCRE2 would take the operator for two plain characters.
  if (written.find("&&") != std::string::npos) refuse("it intersects classes");
  const std::string pattern = with_unicode_spaces(written);
  int error = 0;
  PCRE2_SIZE place = 0;
  pcre2_code* code = pcre2_compile(
      as_subject(pattern), pattern.size(),
      PCRE2_UTF | PCRE2_UCP | PCRE2_MULTILINE | PCRE2_NEVER_BACKSLASH_C, &error, &place, nullptr);
  if (code == nullptr) refuse(pcre2_message(error));
  pcre2_jit_compile(code, PCRE2_JIT_COMPLETE);  // where that fails, PCRE2 interprets
  return {code, pcre2_code_free};
}

}  // namespace

/// The state of one call of `split`.
class Splitter::Run {
 public:
  Run(const Splitter& splitter, std::size_t text_bytes, std::vector<std::string_view>& words)
      : splitter_(splitter), words_(words) {
    if (!match_ || !context_) throw std::bad_alloc();
    // The usual patterns step back once through a run of spaces, which may be the whole text.
    const std::size_t steps = 10'000'000 + 16 * text_bytes;
    pcre2_set_match_limit(context_.get(),
                          std::min<std::size_t>(steps, std::numeric_limits<std::uint32_t>::max()));
  }

  /// Applies the rules from `level` on to valid UTF-8.
  void split(std::string_view text, std::size_t level) {
    if (text.empty()) return;
    if (level == splitter_.rules_.size()) {
      words_.push_back(text);
      return;
    }
    const Rule& rule = splitter_.rules_[level];
    std::size_t done = 0;
    for (std::size_t from = 0; from < text.size() && search(rule, text, from);) {
      const PCRE2_SIZE* found = pcre2_get_ovector_pointer(match_.get());
      const std::size_t begin = found[0];
      const std::size_t end = found[1];
      if (rule.keep_gaps) split(text.substr(done, begin - done), level + 1);
      split(text.substr(begin, end - begin), level + 1);
      done = from = end;
      if (begin == end && end < text.size()) from += first_character(text.substr(end)).bytes;
    }
    if (rule.keep_gaps) split(text.substr(done), level + 1);
  }

 private:
  bool search(const Rule& rule, std::string_view text, std::size_t from) {
    // Checking the UTF-8 again for every word would take quadratic time.
    const int result = pcre2_match(rule.pattern.get(), as_subject(text), text.size(), from,
                                   PCRE2_NO_UTF_CHECK, match_.get(), context_.get());
    if (result == PCRE2_ERROR_JIT_STACKLIMIT && !stack_) {
      // Only a pattern that repeats a group outgrows the default of 32 KiB.
      stack_.reset(pcre2_jit_stack_create(1U << 20, 128U << 20, nullptr));
      if (!stack_) throw std::bad_alloc();
      pcre2_jit_stack_assign(context_.get(), nullptr, stack_.get());
      return search(rule, text, from);
    }
    if (result < 0 && result != PCRE2_ERROR_NOMATCH) {
      refuse_file(splitter_.origin_,
                  fmt::format("has a pattern that cannot split the text at {} ({}); break that "
                              "text up",
                              quote(text.substr(from)), pcre2_message(result)));
    }
    return result >= 0;
  }

  const Splitter& splitter_;
  std::vector<std::string_view>& words_;
  Owned<pcre2_match_data> match_{pcre2_match_data_create(1, nullptr), pcre2_match_data_free};
  Owned<pcre2_match_context> context_{pcre2_match_context_create(nullptr),
                                      pcre2_match_context_free};
  Owned<pcre2_jit_stack> stack_{nullptr, pcre2_jit_stack_free};
};

Splitter::Splitter(const std::vector<SplitRule>& rules, std::string origin)
    : origin_(std::move(origin)) {
  if (rules.size() > kMaxRules) {
    refuse_damaged(origin_, fmt::format("it has over {} pre-tokenizers", kMaxRules));
  }
  for (const SplitRule& rule : rules)
    rules_.push_back({compile(rule.pattern, origin_), rule.keep_gaps});
}

std::vector<std::string_view> Splitter::split(std::string_view text) const {
  std::vector<std::string_view> words;
  Run run(*this, text.size(), words);
  while (!text.empty()) {
    const std::size_t valid = valid_utf8_length(text);
    run.split(text.substr(0, valid), 0);
    if (valid == text.size()) break;
    words.push_back(text.substr(valid, 1));
    text.remove_prefix(valid + 1);
  }
  return words;
}

}  // namespace reprise::bpe
