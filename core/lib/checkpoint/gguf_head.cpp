#include "core/lib/checkpoint/gguf_head.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "core/lib/base/strings.hpp"
#include "core/lib/checkpoint/file_checks.hpp"

namespace reprise {
namespace {

/// A key of the file's architecture, or 0 if it has none.
double own_number(const Checkpoint& checkpoint, std::string_view key) {
  const std::vector<double>* found =
      checkpoint.numbers(fmt::format("{}.{}", checkpoint.architecture, key));
  return found != nullptr && found->size() == 1 ? found->front() : 0;
}

double model_layers(const Checkpoint& checkpoint) {
  return own_number(checkpoint, "block_count") - own_number(checkpoint, "nextn_predict_layers");
}

/// Empty if there is none. Quantizing leaves norms alone, so this tells models of one shape apart.
std::string last_norm(const Checkpoint& checkpoint) {
  const auto found = checkpoint.tensors.find("output_norm.weight");
  if (found == checkpoint.tensors.end()) return "";
  const StoredTensor& norm = found->second;
  if (norm.type != REPRISE_F32) return "";
  constexpr std::uint64_t kEnough = 1 << 16;
  std::string bytes(std::min(stored_bytes(norm), kEnough), '\0');
  norm.file->read(norm.offset, bytes.size(), bytes.data());
  return bytes;
}

/// Says how the head's model differs from this one, or nothing if it does not.
std::string difference(const Checkpoint& model, const Checkpoint& head) {
  if (head.architecture != model.architecture) {
    return fmt::format("its architecture is {}, not {}", quote(head.architecture),
                       quote(model.architecture));
  }
  const double width = own_number(head, "embedding_length");
  if (const double own = own_number(model, "embedding_length"); width != own) {
    return fmt::format("its width is {}, not {}", width, own);
  }
  if (model_layers(head) != model_layers(model)) {
    return fmt::format("it follows {} layers, not {}", model_layers(head), model_layers(model));
  }
  const auto* tokens = head.texts("tokenizer.ggml.tokens");
  const auto* own_tokens = model.texts("tokenizer.ggml.tokens");
  if (tokens != nullptr && own_tokens != nullptr && *tokens != *own_tokens) {
    return "its vocabulary differs";
  }
  const std::string norm = last_norm(head);
  const std::string own_norm = last_norm(model);
  return norm.empty() || own_norm.empty() || norm == own_norm ? "" : "its output_norm differs";
}

}  // namespace

bool holds_head(const Checkpoint& checkpoint) {
  return std::ranges::any_of(checkpoint.tensors, [](const auto& tensor) {
    return tensor.first.find(".nextn.") != std::string::npos;
  });
}

Checkpoint with_head(Checkpoint model, const Checkpoint& head) {
  constexpr std::string_view kWayOut = "use the model's own mtp file, or another drafter";
  if (const std::string how = difference(model, head); !how.empty()) {
    refuse_file(head.path, fmt::format("is the head of another model than {}: {}; {}",
                                       printable(model.path.filename().string()), how, kWayOut));
  }
  if (!holds_head(head))
    refuse_file(head.path, fmt::format("holds no multi-token head; {}", kWayOut));

  const std::string scope = model.architecture + '.';
  for (const auto& [key, value] : head.metadata) {
    if (!key.starts_with(scope)) continue;
    // The model's own settings hold, but for those that count the head's layers too.
    const std::vector<double>* own = model.numbers(key);
    const std::vector<double>* given = head.numbers(key);
    const bool is_by_layer = own != nullptr && given != nullptr && given->size() > own->size();
    const bool is_count = key == scope + "block_count" || key == scope + "nextn_predict_layers";
    if (is_by_layer || is_count || !model.metadata.contains(key)) model.metadata[key] = value;
  }
  for (const auto& tensor : head.tensors) {
    if (tensor.first.starts_with("blk.")) model.tensors.insert(tensor);
  }
  return model;
}

}  // namespace reprise
