#include "core/cli/check/sample.hpp"

#include <fmt/format.h>

#include <mutex>
#include <nlohmann/json.hpp>

#include "core/cli/check/random_model.hpp"
#include "core/lib/base/error.hpp"
#include "core/lib/base/strings.hpp"
#include "core/lib/checkpoint/file_checks.hpp"

namespace reprise::check {
namespace {

constexpr std::uint64_t kLargestSampleFile = 1 << 20;
constexpr std::uint64_t kMostSampleLayers = 1024;

/// The bytes of a random tensor. A large one repeats itself, which no kernel's speed depends on.
class RandomBytes {
 public:
  RandomBytes(const sdk::TypeInfo& type, std::uint64_t values, float deviation, float mean,
              std::uint32_t seed)
      : type_(type), values_(values), deviation_(deviation), mean_(mean), seed_(seed) {}

  void read(std::uint64_t offset, std::uint64_t count, void* destination) {
    std::call_once(is_drawn_, [this] { draw(); });
    auto* bytes = static_cast<std::uint8_t*>(destination);
    for (std::uint64_t done = 0, some = 0; done < count; done += some) {
      const std::uint64_t at = (offset + done) % period_.size();
      some = std::min<std::uint64_t>(count - done, period_.size() - at);
      std::memcpy(bytes + done, &period_[at], some);
    }
  }

 private:
  void draw() {
    // An odd number of blocks, so that the repeats do not line up with the rows.
    const std::uint64_t values = std::min<std::uint64_t>(values_, (1 << 18) + type_.block_values);
    MemoryTensor drawn(type_.type, {values});
    std::mt19937 random(seed_);
    drawn.randomize(random, deviation_, true);
    if (mean_ != 0) {
      std::size_t offset = 0;
      for (const float value : drawn.tensor().floats()) {
        drawn.put(offset, value + mean_);
        offset += sizeof value;
      }
    }
    period_ = std::move(drawn.bytes);
  }

  sdk::TypeInfo type_;
  std::uint64_t values_;
  float deviation_;
  float mean_;
  std::uint32_t seed_;
  std::once_flag is_drawn_;
  std::vector<std::uint8_t> period_;
};

void add_random_tensor(Checkpoint& model, const std::string& name, const Json& given) {
  const auto type =
      std::ranges::find(sdk::kTypes, given.at(0).get<std::string>(), &sdk::TypeInfo::name);
  if (type == sdk::kTypes.end()) throw Error(fmt::format("tensor {} has no known type", name));
  const auto shape = given.at(1).get<std::vector<std::uint64_t>>();
  std::uint64_t values = 1;
  for (const std::uint64_t extent : shape) values *= extent;
  const bool is_vector = shape.size() < 2;
  const float usual = is_vector ? 0.2F : 1 / std::sqrt(static_cast<float>(shape.back()));
  const float deviation = given.size() > 2 ? given[2].get<float>() : usual;
  const float mean = given.size() > 3 ? given[3].get<float>() : given.size() == 2 && is_vector;
  if (!(deviation > 0) || (mean != 0 && type->type != REPRISE_F32)) {
    throw Error(fmt::format("tensor {} needs a deviation above 0, and F32 for a mean", name));
  }
  const auto bytes = std::make_shared<RandomBytes>(
      *type, values, deviation, mean, static_cast<std::uint32_t>(model.tensors.size()));
  const auto file = std::make_shared<const File>(model.path, type->bytes(values),
                                                 std::bind_front(&RandomBytes::read, bytes));
  add_tensor(model.tensors, name, {type->type, shape, file});
}

Checkpoint::Value setting_of(const Json& given) {
  const Json list = given.is_array() ? given : Json::array({given});
  if (list.at(0).is_string()) return list.get<std::vector<std::string>>();
  return list.get<std::vector<double>>();
}

Sample read_sample(const Json& file, const std::string& name) {
  Json whole = file.at(name);
  if (whole.contains("extends")) {
    const Json patch = std::exchange(whole, file.at(whole["extends"].get<std::string>()));
    if (whole.contains("extends")) throw Error("it extends a sample that extends another");
    whole.merge_patch(patch);
  }
  const Json& layers = whole.at("layers");
  Sample sample{name,
                whole.value("part", ""),
                whole.value("kv", std::vector<std::string>()),
                whole.value("pictures", false),
                whole.value("timed", ""),
                static_cast<std::uint32_t>(layers.at("kinds").get<std::string>().size()),
                layers.value("repeats", 1U),
                std::make_shared<const Json>(whole)};
  const std::uint64_t count = std::uint64_t{sample.period} * sample.repeats;
  if (count == 0 || count > kMostSampleLayers) {
    throw Error(fmt::format("it must have from 1 to {} layers", kMostSampleLayers));
  }
  generate(sample, 1);  // It costs nothing, and finds what else is wrong.
  return sample;
}

}  // namespace

Samples read_samples(const std::vector<LoadedPlugin*>& plugins) {
  Samples found;
  for (const LoadedPlugin* plugin : plugins) {
    if (plugin->table(REPRISE_FAMILY_INTERFACE) == nullptr) continue;
    const auto path = std::filesystem::path(plugin->file()).replace_extension(".samples.json");
    const Json file = std::filesystem::exists(path)
                          ? parse_json(read_text_file(path, kLargestSampleFile), path.string())
                          : Json::object();
    if (file.empty()) found.families_without.push_back(plugin->name());
    for (const auto& item : file.items()) {
      try {
        if (std::ranges::count(found.all, item.key(), &Sample::name) > 0)
          throw Error("another family's sample has that name");
        found.all.push_back(read_sample(file, item.key()));
      } catch (const std::exception& fault) {
        throw Error(fmt::format("{}: sample {}: {}; correct the file, or remove it", path.string(),
                                quote(item.key()), fault.what()));
      }
    }
  }
  return found;
}

Checkpoint generate(const Sample& sample, std::uint32_t repeats) {
  const Json& whole = *sample.description;
  const std::string format = whole.value("format", "gguf");
  if (format != "gguf" && format != "folder") throw Error("its format must be gguf or folder");
  Checkpoint model{.path = sample.name,
                   .format = format == "gguf" ? REPRISE_FORMAT_GGUF : REPRISE_FORMAT_HUGGING_FACE,
                   .architecture = whole.at("architecture").get<std::string>()};
  const std::string start = format == "gguf" ? model.architecture + '.' : "";
  for (const auto& item : whole.at("settings").items())
    model.metadata[start + item.key()] = setting_of(item.value());
  for (const auto& item : whole.at("tensors").items())
    add_random_tensor(model, item.key(), item.value());

  const Json& layers = whole.at("layers");
  const auto kinds = layers.at("kinds").get<std::string>();
  const std::uint32_t count = sample.period * repeats;
  model.metadata[start + layers.value("count", "block_count")] = std::vector{1.0 * count};
  for (std::uint32_t layer = 0; layer < count; ++layer) {
    const std::string scope = fmt::format("{}{}.", layers.value("prefix", "blk."), layer);
    for (const auto& group : layers.at("tensors").items()) {
      if (group.key().find(kinds[layer % sample.period]) == std::string::npos) continue;
      for (const auto& item : group.value().items())
        add_random_tensor(model, scope + item.key(), item.value());
    }
  }
  return model;
}

std::uint64_t weight_bytes(const Checkpoint& model) {
  std::uint64_t bytes = 0;
  for (const auto& entry : model.tensors) bytes += stored_bytes(entry.second);
  return bytes;
}

}  // namespace reprise::check
