#include "core/server/encoder.hpp"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "core/chat/pipeline/pipeline.hpp"

namespace reprise {

std::string new_id(std::string_view prefix) {
  return fmt::format("{}{:016x}{:08x}", prefix, random_bits(), random_bits() >> 32);
}

std::string named_event(const Json& data) {
  return fmt::format("event: {}\ndata: {}\n\n", data.at("type").get_ref<const std::string&>(),
                     dump_json(data));
}

}  // namespace reprise
