// A model that the host holds for a plugin. models.h has the contracts; each call throws Failure.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "models.h"
#include "plugin.hpp"

namespace reprise::sdk {

using Digest = std::array<std::uint8_t, REPRISE_DIGEST_BYTES>;

/// See reprise_model_request.
struct ModelRequest {
  std::string source = {};
  std::string part = {};
  std::uint32_t layers = 0;
  std::string backend = {};
  bool borrow = false;
};

/// All that a model needs under `limits`, which is what loading it charges.
inline std::uint64_t total_bytes(const reprise_footprint& footprint, const reprise_limits& limits) {
  const auto product = [](std::uint64_t count, std::uint64_t each) {
    return each != 0 && count > UINT64_MAX / 8 / each ? UINT64_MAX / 8 : count * each;
  };
  return footprint.weight_bytes + footprint.scratch_bytes +
         product(limits.pool_tokens, footprint.token_bytes) +
         product(limits.window_tokens, footprint.window_token_bytes) +
         product(limits.state_slots, footprint.state_bytes);
}

class HostModel {
 public:
  HostModel(Host host, const ModelRequest& request)
      : table_(read_sized(table_of(host))), handle_(nullptr, table_.close) {
    const reprise_model_request plain{
        sizeof plain,   request.source.c_str(),  request.part.c_str(),
        request.layers, request.backend.c_str(), request.borrow ? 1 : 0};
    reprise_model_handle* handle = nullptr;
    checked(table_.open, table_of(host), host.get(), &plain, &handle);
    handle_.reset(handle);
    table_.facts(handle, &facts_);
  }

  const reprise_model_facts& facts() const { return facts_; }
  bool has_served_vocabulary() const {
    return std::ranges::equal(facts_.vocabulary, facts_.served_vocabulary);
  }
  /// The nodes of a name such as REPRISE_TAP_KEYS, layer by layer; for reprise_limits::taps.
  std::vector<std::uint32_t> taps(std::string_view name) const {
    std::vector<std::uint32_t> found;
    const reprise_graph graph = read_sized(facts_.graph);
    for (std::uint32_t index = 0; index < graph.node_count; ++index) {
      const char* own = read_sized(graph.nodes[index]).name;
      if (own != nullptr && name == own) found.push_back(index);
    }
    return found;
  }

  reprise_footprint plan(const reprise_limits& limits) const {
    auto footprint = sized<reprise_footprint>();
    checked(table_.plan, handle_.get(), &limits, &footprint);
    return footprint;
  }
  Digest digest() const {
    Digest digest{};
    checked(table_.digest, handle_.get(), digest.data());
    return digest;
  }

  std::vector<std::int32_t> tokenize(std::string_view text) const {
    std::vector<std::int32_t> tokens;
    // Normalizing can make text longer, so even a token a byte may be too few.
    for (std::size_t count = text.size(); count > tokens.size();) {
      tokens.resize(count);
      checked(table_.tokenize, handle_.get(), text.data(), text.size(), tokens.data(),
              tokens.size(), &count);
      if (count < tokens.size()) tokens.resize(count);
    }
    return tokens;
  }
  std::string_view piece(std::int32_t token) const {
    std::size_t length = 0;
    const char* bytes = table_.piece(handle_.get(), token, &length);
    return {bytes, length};
  }

  reprise_loaded_model load(const reprise_limits& limits) {
    auto loaded = sized<reprise_loaded_model>();
    checked(table_.load, handle_.get(), &limits, &loaded);
    return loaded;
  }
  /// Does nothing unless it is loaded. The destructor does it too.
  void unload() { table_.unload(handle_.get()); }

 private:
  static const reprise_models* table_of(Host host) {
    const auto* table = host.find<reprise_models>(REPRISE_MODELS_INTERFACE);
    if (table == nullptr) throw Failure("the host offers no models here", REPRISE_UNSUPPORTED);
    return table;
  }

  reprise_models table_;
  std::unique_ptr<reprise_model_handle, void (*)(reprise_model_handle*)> handle_;
  reprise_model_facts facts_ = sized<reprise_model_facts>();
};

}  // namespace reprise::sdk
