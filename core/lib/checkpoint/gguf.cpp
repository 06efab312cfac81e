#include "core/lib/checkpoint/gguf.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <reprise/tensor.hpp>

#include "core/lib/base/strings.hpp"
#include "core/lib/checkpoint/file_checks.hpp"
#include "core/lib/checkpoint/gguf_names.hpp"

namespace reprise {
namespace {

static_assert(std::endian::native == std::endian::little);

/// For the header once it is decoded. The largest vocabularies in use need about 40 MiB.
constexpr std::uint64_t kHeaderMemory = 256U << 20;

enum class Kind : std::uint32_t {
  u8,
  i8,
  u16,
  i16,
  u32,
  i32,
  f32,
  flag,
  text,
  list,
  u64,
  i64,
  f64
};

/// Reads the header from front to back.
class Cursor {
 public:
  explicit Cursor(const File& file) : file_(file) {}
  std::uint64_t position() const { return position_; }

  [[noreturn]] void damaged(std::string_view cause) const { refuse_damaged(file_.path(), cause); }

  template <class Number>
  Number number() {
    Number value{};
    read(&value, sizeof value);
    return value;
  }

  /// Call before allocating `count` items that take at least a byte each in the file.
  void expect(std::uint64_t count, std::uint64_t memory_each) {
    if (count > file_.size() - position_) refuse_truncated(file_, "its header");
    if (count > memory_left_ / memory_each) {
      damaged("its header needs over " + format_size(kHeaderMemory) + " of memory");
    }
    memory_left_ -= count * memory_each;
  }

  std::string text() {
    const auto length = number<std::uint64_t>();
    expect(length, 1);
    std::string result(length, '\0');
    read(result.data(), length);
    return result;
  }

 private:
  void read(void* destination, std::uint64_t count) {
    constexpr std::uint64_t kBlock = 1U << 16;
    if (count > file_.size() - position_) refuse_truncated(file_, "its header");
    if (position_ + count > buffer_start_ + buffer_.size()) {
      buffer_start_ = position_;
      buffer_.resize(std::min(std::max(count, kBlock), file_.size() - position_));
      file_.read(position_, buffer_.size(), buffer_.data());
    }
    std::memcpy(destination, buffer_.data() + (position_ - buffer_start_), count);
    position_ += count;
  }

  const File& file_;
  std::string buffer_;
  std::uint64_t buffer_start_ = 0;
  std::uint64_t position_ = 0;
  std::uint64_t memory_left_ = kHeaderMemory;
};

double read_number(Cursor& in, Kind kind, const std::string& key) {
  switch (kind) {
    // clang-format off
    case Kind::u8: return in.number<std::uint8_t>();
    case Kind::i8: return in.number<std::int8_t>();
    case Kind::u16: return in.number<std::uint16_t>();
    case Kind::i16: return in.number<std::int16_t>();
    case Kind::u32: return in.number<std::uint32_t>();
    case Kind::i32: return in.number<std::int32_t>();
    case Kind::u64: return static_cast<double>(in.number<std::uint64_t>());
    case Kind::i64: return static_cast<double>(in.number<std::int64_t>());
    case Kind::f32: return in.number<float>();
    case Kind::f64: return in.number<double>();
    case Kind::flag: return in.number<std::uint8_t>() != 0 ? 1 : 0;
    // clang-format on
    default:
      in.damaged(fmt::format("key {} holds neither numbers nor text", quote(key)));
  }
}

Checkpoint::Value read_value(Cursor& in, const std::string& key) {
  auto kind = in.number<Kind>();
  std::uint64_t count = 1;
  if (kind == Kind::list) {
    kind = in.number<Kind>();
    count = in.number<std::uint64_t>();
  }
  if (kind == Kind::text) {
    in.expect(count, sizeof(std::string));
    std::vector<std::string> texts(count);
    for (std::string& text : texts) text = in.text();
    return texts;
  }
  in.expect(count, sizeof(double));
  std::vector<double> numbers(count);
  for (double& number : numbers) number = read_number(in, kind, key);
  return numbers;
}

void read_metadata(Cursor& in, std::uint64_t count, Checkpoint& checkpoint) {
  in.expect(count, 4 * sizeof(Checkpoint::Value));
  for (std::uint64_t i = 0; i < count; ++i) {
    const std::string key = in.text();
    if (key.size() > kMaxNameBytes) in.damaged(fmt::format("key {} is too long", quote(key)));
    if (!checkpoint.metadata.emplace(key, read_value(in, key)).second) {
      in.damaged(fmt::format("it has key {} twice", quote(key)));
    }
  }
}

[[noreturn]] void refuse_type(const File& file, const std::string& tensor, reprise_type type) {
  static const std::map<reprise_type, std::string> others = {
      {9, "Q8_1"},   {15, "Q8_K"},  {24, "I8"},       {25, "I16"},      {26, "I32"},
      {27, "I64"},   {28, "F64"},   {31, "Q4_0_4_4"}, {32, "Q4_0_4_8"}, {33, "Q4_0_8_8"},
      {34, "TQ1_0"}, {35, "TQ2_0"}, {40, "NVFP4"},    {41, "Q1_0"},     {43, "F8_E4M3"}};
  const auto other = others.find(type);
  refuse_file(
      file.path(),
      fmt::format("holds tensor {} as type {}, which is not supported; use the model's "
                  "Q4_K_M, Q5_K_M, Q6_K, Q8_0 or F16 file",
                  quote(tensor), other == others.end() ? std::to_string(type) : other->second));
}

std::uint64_t alignment_of(const Checkpoint& checkpoint) {
  if (!checkpoint.metadata.contains("general.alignment")) return 32;
  const std::vector<double>* given = checkpoint.numbers("general.alignment");
  for (std::uint32_t power = 1; power != 0 && given != nullptr && given->size() == 1; power *= 2) {
    if (given->front() == power) return power;
  }
  refuse_damaged(checkpoint.path, "general.alignment is not a power of two");
}

void read_tensors(Cursor& in, std::uint64_t count, const std::shared_ptr<const File>& file,
                  Checkpoint& checkpoint) {
  if (count > kMaxTensors) in.damaged(fmt::format("it claims {} tensors", count));
  in.expect(count, 2 * sizeof(TensorMap::value_type));
  std::vector<std::pair<std::string, StoredTensor>> listed(count);
  for (auto& [name, tensor] : listed) {
    name = in.text();
    const auto rank = in.number<std::uint32_t>();
    if (rank > kMaxTensorRank) {
      in.damaged(fmt::format("tensor {} has too many dimensions", quote(name)));
    }
    tensor.shape.resize(rank);
    for (std::size_t axis = rank; axis-- > 0;) tensor.shape[axis] = in.number<std::uint64_t>();
    tensor.type = in.number<reprise_type>();
    if (sdk::find_type(tensor.type) == nullptr) refuse_type(*file, name, tensor.type);
    tensor.offset = in.number<std::uint64_t>();
    tensor.file = file;
  }
  const std::uint64_t alignment = alignment_of(checkpoint);
  const std::uint64_t data_start = (in.position() + alignment - 1) / alignment * alignment;
  for (auto& [name, tensor] : listed) {
    if (tensor.offset % alignment != 0) {
      in.damaged(fmt::format("tensor {} is not aligned to {} bytes", quote(name), alignment));
    }
    if (tensor.offset > file->size()) refuse_truncated(*file, "tensor " + quote(name));
    tensor.offset += data_start;
    add_tensor(checkpoint.tensors, name, std::move(tensor));
  }
  refuse_overlap(checkpoint.tensors);
}

void check_version(const File& file, std::uint32_t version) {
  if (version == 2 || version == 3) return;
  if (version == 2U << 24 || version == 3U << 24) {
    refuse_file(file.path(), "is a big-endian GGUF file; use the little-endian one");
  }
  refuse_file(file.path(), fmt::format("is GGUF version {}, and only 2 and 3 are supported; "
                                       "download or convert the model again",
                                       version));
}

/// Reads one file alone, which may be a part. It leaves `architecture` empty.
Checkpoint read_gguf_file(const std::shared_ptr<const File>& file) {
  Checkpoint checkpoint{.path = file->path(), .format = REPRISE_FORMAT_GGUF};
  Cursor in(*file);
  in.number<std::uint32_t>();  // the magic
  check_version(*file, in.number<std::uint32_t>());
  const auto tensor_count = in.number<std::uint64_t>();
  read_metadata(in, in.number<std::uint64_t>(), checkpoint);

  read_tensors(in, tensor_count, file, checkpoint);
  return checkpoint;
}

double split_number(const Checkpoint& part, std::string_view key, double fallback) {
  const std::vector<double>* found = part.numbers(key);
  return found != nullptr && found->size() == 1 ? found->front() : fallback;
}

Checkpoint read_part(const std::vector<std::string>& names, std::size_t index,
                     const OpenPart& open) {
  if (!open && !is_present(names[index])) {
    refuse_file(
        names[index],
        fmt::format(
            "is missing, and it is part {} of the model's {}; download it into the same folder",
            index + 1, names.size()));
  }
  const auto file = open ? open(names[index]) : std::make_shared<const File>(names[index]);
  refuse_placeholder(*file);
  if (first_bytes(*file, 4) != "GGUF") refuse_damaged(file->path(), "it is not a GGUF file");
  Checkpoint part = read_gguf_file(file);
  if (split_number(part, "split.no", -1) != static_cast<double>(index) ||
      split_number(part, "split.count", 1) != static_cast<double>(names.size())) {
    refuse_damaged(file->path(), "it is another part than its name says");
  }
  return part;
}

Checkpoint join_parts(const std::filesystem::path& path, double count, const OpenPart& open) {
  const std::vector<std::string> names = gguf_parts(path);
  if (static_cast<double>(names.size()) != count) {
    refuse_file(
        path,
        fmt::format("is one of {0} parts of a split GGUF file, but its name does not say which; "
                    "give the parts their names again, as in NAME-00001-of-{0:05}.gguf",
                    count));
  }
  Checkpoint whole = read_part(names, 0, open);
  for (std::size_t index = 1; index < names.size(); ++index) {
    for (auto& [name, tensor] : read_part(names, index, open).tensors)
      add_tensor(whole.tensors, name, std::move(tensor));
  }
  const auto tensors = static_cast<double>(whole.tensors.size());
  if (split_number(whole, "split.tensors.count", tensors) != tensors) {
    refuse_damaged(whole.path, "its parts do not have the number of tensors that it lists");
  }
  return whole;
}

}  // namespace

Checkpoint open_gguf(const std::shared_ptr<const File>& file, const OpenPart& open_part) {
  Checkpoint checkpoint = read_gguf_file(file);
  const double count = split_number(checkpoint, "split.count", 1);
  if (count > 1) checkpoint = join_parts(file->path(), count, open_part);
  const std::vector<std::string>* architecture = checkpoint.texts("general.architecture");
  if (architecture == nullptr || architecture->size() != 1) {
    refuse_damaged(checkpoint.path, "it has no general.architecture");
  }
  checkpoint.architecture = architecture->front();
  return checkpoint;
}

}  // namespace reprise
