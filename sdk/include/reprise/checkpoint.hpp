// A family's view of a model file or folder.
#pragma once

#include <cmath>
#include <optional>
#include <string>
#include <vector>

#include "family.h"
#include "tensor.hpp"

namespace reprise::sdk {

/// One setting or tensor, as each format calls it.
struct Name {
  std::string gguf;
  std::string hugging_face;

  Name operator+(const Name& tail) const {
    return {gguf + tail.gguf, hugging_face + tail.hugging_face};
  }
  Name operator+(const std::string& tail) const { return *this + Name{tail, tail}; }
};

/// The GGUF name of a setting is given without the architecture that starts it. Whatever returns no
/// optional throws Failure, naming what is missing or wrong.
class Checkpoint {
 public:
  explicit Checkpoint(const reprise_checkpoint* checkpoint)
      : checkpoint_(checkpoint), view_(read_sized(checkpoint)) {}

  /// The same, but a folder's settings are looked for under `section`, such as "text_config.".
  Checkpoint within(std::string section) const {
    Checkpoint inner = *this;
    inner.section_ = std::move(section);
    return inner;
  }

  bool is_gguf() const { return view_.format == REPRISE_FORMAT_GGUF; }
  std::string architecture() const { return view_.architecture; }
  std::string key(const Name& name) const {
    return is_gguf() ? architecture() + "." + name.gguf : section_ + name.hugging_face;
  }

  std::optional<std::string> find_text(const Name& name, std::size_t index = 0) const {
    const char* text = view_.text(checkpoint_, key(name).c_str(), index);
    return text != nullptr ? std::optional<std::string>(text) : std::nullopt;
  }

  std::optional<double> find_number(const Name& name) const {
    std::size_t count = 0;
    const double* values = view_.numbers(checkpoint_, key(name).c_str(), &count);
    if (values == nullptr && !find_text(name)) return std::nullopt;
    if (values == nullptr || count != 1 || !std::isfinite(*values))
      refuse(name, "must be a number");
    return *values;
  }

  /// Of two names for one number: `usual`, unless the checkpoint has only `other`.
  Name either(const Name& usual, const Name& other) const {
    return !find_number(usual) && find_number(other) ? other : usual;
  }

  /// Empty if there are none.
  std::vector<double> numbers(const Name& name) const {
    std::size_t count = 0;
    const double* values = view_.numbers(checkpoint_, key(name).c_str(), &count);
    return values != nullptr ? std::vector(values, values + count) : std::vector<double>();
  }

  /// The id that a folder's settings give a token, or that of its spelling in GGUF's vocabulary.
  std::optional<double> find_token(const Name& name) const {
    if (!is_gguf()) return find_number(name);
    for (std::size_t id = 0;
         const char* text = view_.text(checkpoint_, "tokenizer.ggml.tokens", id); ++id) {
      if (text == name.gguf) return static_cast<double>(id);
    }
    return std::nullopt;
  }

  /// A number above zero.
  double positive(const Name& name, std::optional<double> fallback = std::nullopt) const {
    if (const auto found = find_number(name)) fallback = found;
    if (!fallback) refuse(name, "is missing");
    if (*fallback <= 0) refuse(name, "must be above zero");
    return *fallback;
  }

  /// A whole number above zero.
  std::uint32_t count(const Name& name, std::optional<double> fallback = std::nullopt) const {
    const double value = positive(name, fallback);
    if (value > INT32_MAX || value != std::floor(value)) {
      refuse(name, "must be a whole number below 2^31");
    }
    return static_cast<std::uint32_t>(value);
  }

  std::optional<Tensor> find_tensor(const Name& name) const {
    const reprise_tensor* found = view_.tensor(checkpoint_, spelling(name).c_str());
    return found != nullptr ? std::optional(Tensor(found)) : std::nullopt;
  }

  Tensor tensor(const Name& name) const {
    if (const auto found = find_tensor(name)) return *found;
    throw Failure("tensor " + spelling(name) + " is missing; fetch or convert the model again");
  }

  [[noreturn]] void refuse(const Name& name, const std::string& fault) const {
    throw Failure("setting " + key(name) + " " + fault + "; fetch or convert the model again");
  }

  [[noreturn]] void unsupported(const Name& name, const std::string& value) const {
    throw Failure(
        "setting " + key(name) + " = " + value + " is not supported; use a model without it",
        REPRISE_UNSUPPORTED);
  }

 private:
  const std::string& spelling(const Name& name) const {
    return is_gguf() ? name.gguf : name.hugging_face;
  }

  const reprise_checkpoint* checkpoint_;
  reprise_checkpoint view_;
  std::string section_;
};

}  // namespace reprise::sdk
