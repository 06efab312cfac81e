// What a GGUF file leaves unsaid about its tokenizer, and every reader of the format has to know.
#pragma once

#include <array>
#include <string_view>

#include "vocabulary.hpp"

namespace reprise::bpe {

/// What the values of tokenizer.ggml.pre stand for.
struct PreTokenizer {
  std::array<std::string_view, 6> names;
  std::array<std::string_view, 2> patterns;
  bool nfc = false;  ///< The file may overrule this.
  bool ignore_merges = false;
  bool adds_start_token = false;  ///< The file may overrule this.
};

inline constexpr std::string_view kSingleDigitsPattern =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N})"
    R"(| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
inline constexpr std::string_view kThreeDigitsPattern =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3})"
    R"(| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
inline constexpr std::string_view kMarksInWordsPattern =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N})"
    R"(| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";

inline constexpr std::array<PreTokenizer, 7> kPreTokenizers = {{
    {.names = {"gpt-2", "phi-2", "a.x-4.0", "mellum"}, .patterns = {kByteLevelPattern}},
    {.names = {"smollm", "starcoder", "refact"}, .patterns = {R"(\p{N})", kByteLevelPattern}},
    {.names = {"qwen2", "deepseek-r1-qwen"}, .patterns = {kSingleDigitsPattern}, .nfc = true},
    {.names = {"megrez", "kormo"}, .patterns = {kSingleDigitsPattern}},
    // The ids published with this one are of text that was not normalized.
    {.names = {"qwen35"}, .patterns = {kMarksInWordsPattern}},
    {.names = {"llama-bpe", "llama3", "llama-v3", "falcon3", "midm-2.0"},
     .patterns = {kThreeDigitsPattern},
     .ignore_merges = true,
     .adds_start_token = true},
    {.names = {"smaug-bpe", "dbrx"}, .patterns = {kThreeDigitsPattern}},
}};

/// Converters record one end token where a model has several. These control tokens end a reply too.
inline constexpr std::array<std::string_view, 5> kEndTokens = {
    "<|im_end|>", "<|endoftext|>", "<|eot_id|>", "<|eom_id|>", "<|end_of_text|>"};

}  // namespace reprise::bpe
