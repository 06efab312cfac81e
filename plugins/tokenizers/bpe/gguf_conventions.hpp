// What a GGUF file leaves unsaid about its tokenizer, and every reader of the format has to know.
#pragma once

#include <array>
#include <string_view>
#include <utility>

#include "vocabulary.hpp"

namespace reprise::bpe {

/// What the values of tokenizer.ggml.pre stand for.
struct PreTokenizer {
  std::array<std::string_view, 6> names;
  std::array<std::string_view, 2> patterns;
  bool nfc = false;  ///< The file may overrule this.
  bool ignore_merges = false;
  bool adds_start_token = false;  ///< The file may overrule this, but for Gemma's.
  Alphabet alphabet = Alphabet::bytes;
  /// As kEndTokens, but in other vocabularies these spellings may have other uses.
  std::array<std::string_view, 3> end_tokens = {};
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

// In these two, a word ends where a capital letter follows a small one.
inline constexpr std::string_view kTekkenPattern =
    R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+)"
    R"(|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*)"
    R"(|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
inline constexpr std::string_view kO200kPattern =
    R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+)"
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)?)"
    R"(|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*)"
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)?)"
    R"(|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+)";

inline constexpr std::array<PreTokenizer, 11> kPreTokenizers = {{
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
    {.names = {"glm4", "glm5"},
     .patterns = {kThreeDigitsPattern},
     .ignore_merges = true,
     .end_tokens = {"<|user|>", "<|observation|>"}},
    {.names = {"gpt-4o", "llama4"},
     .patterns = {kO200kPattern},
     .ignore_merges = true,
     .end_tokens = {"<|return|>", "<|call|>", "<|eot|>"}},
    {.names = {"tekken", "pixtral"},
     .patterns = {kTekkenPattern},
     .ignore_merges = true,
     .adds_start_token = true},
    {.names = {"gemma4"},
     .patterns = {},
     .adds_start_token = true,
     .alphabet = Alphabet::characters,
     .end_tokens = {"<eos>", "<turn|>", "<|tool_response>"}},
}};

/// Ollama's files of these architectures name no pre-tokenizer, or "default".
inline constexpr std::array<std::pair<std::string_view, std::string_view>, 3>
    kImpliedPreTokenizers = {
        {{"gptoss", "gpt-4o"}, {"glm4moelite", "glm4"}, {"mistral3", "tekken"}}};

/// These are control tokens of Gemma 4, whatever type a file gives them. The converter calls its
/// markers user-defined, so that llama.cpp prints them.
inline constexpr std::array<std::string_view, 11> kGemmaControlTokens = {
    "<bos>",      "<eos>",        "<|turn>",      "<turn|>",          "<|channel>",
    "<channel|>", "<|tool_call>", "<tool_call|>", "<|tool_response>", "<tool_response|>",
    "<|\"|>"};

/// Converters record one end token where a model has several. These control tokens end a reply too.
inline constexpr std::array<std::string_view, 5> kEndTokens = {
    "<|im_end|>", "<|endoftext|>", "<|eot_id|>", "<|eom_id|>", "<|end_of_text|>"};

}  // namespace reprise::bpe
