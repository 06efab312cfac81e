#include "core/engine/cache/summary_format.hpp"

#include <concepts>
#include <cstring>
#include <type_traits>

#include "core/lib/base/error.hpp"

namespace reprise::cache {
namespace {

template <class T, class Wanted>
concept Is = std::same_as<std::remove_const_t<T>, Wanted>;

// Each type lists its fields once, for the writer and the reader alike.
void fields(auto& io, Is<Fingerprint> auto& print) { io(print.size, print.blocks); }
void fields(auto& io, Is<MessagePrint> auto& m) {
  io(m.role, m.content, m.reasoning, m.calls, m.labels, m.gist, m.pictures);
}
void fields(auto& io, Is<Outline> auto& o) { io(o.messages, o.tools, o.variables, o.reply); }
void fields(auto& io, Is<ResumePointRef> auto& claim) { io(claim.position, claim.key); }
void fields(auto& io, Is<ConversationSummary> auto& r) {
  io(r.model.name, r.model.weights, r.model.kv_layout, r.model.numerics);
  io(r.keys, r.tokens, r.prompt_length, r.prompt_digest, r.input_end, r.outline);
  io(r.claims, r.branches, r.superseded, r.written, r.saved);
}

template <class T>
concept Plain = std::is_scalar_v<T> || std::same_as<T, Key>;
template <class T>
concept List = requires(T list) {
  list.push_back(list.front());
};

class Writer {
 public:
  explicit Writer(std::vector<std::byte>& bytes) : bytes_(bytes) {}

  void operator()(const auto&... values) { (write(values), ...); }

 private:
  template <class T>
  void write(const T& value) {
    if constexpr (Plain<T>) {
      bytes_.resize(bytes_.size() + sizeof(T));
      std::memcpy(&bytes_[bytes_.size() - sizeof(T)], &value, sizeof(T));
    } else if constexpr (List<T>) {
      write(static_cast<std::uint32_t>(value.size()));
      for (const auto& item : value) write(item);
    } else if constexpr (std::same_as<T, std::optional<Outline>>) {
      write(value.has_value());
      if (value) write(*value);
    } else {
      fields(*this, value);
    }
  }

  std::vector<std::byte>& bytes_;
};

class Reader {
 public:
  explicit Reader(std::span<const std::byte> bytes) : bytes_(bytes) {}

  void operator()(auto&... values) { (read(values), ...); }
  bool done() const { return bytes_.empty(); }

 private:
  template <class T>
  T next() {
    T value{};
    read(value);
    return value;
  }

  template <class T>
  void read(T& value) {
    if constexpr (std::same_as<T, bool>) {
      value = next<std::uint8_t>() != 0;
    } else if constexpr (Plain<T>) {
      require(bytes_.size() >= sizeof(T));
      std::memcpy(&value, bytes_.data(), sizeof(T));
      bytes_ = bytes_.subspan(sizeof(T));
    } else if constexpr (List<T>) {
      // It grows only as items are read, so a false count costs nothing.
      for (auto count = next<std::uint32_t>(); count > 0; --count) {
        value.push_back(next<typename T::value_type>());
      }
    } else if constexpr (std::same_as<T, std::optional<Outline>>) {
      if (next<bool>()) value = next<Outline>();
    } else {
      fields(*this, value);
      require(is_sound(value));
    }
  }

  static bool is_sound(const auto& /*other*/) { return true; }
  static bool is_sound(const MessagePrint& m) {
    return m.role >= Role::system && m.role <= Role::tool;
  }
  static bool is_sound(const Fingerprint& print) {
    const std::size_t room = print.blocks.size() * Fingerprint::kBlock;
    return print.size <= room && room - print.size < Fingerprint::kBlock;
  }
  static bool is_sound(const ConversationSummary& record) { return !record.keys.empty(); }

  static void require(bool sound) {
    if (!sound) throw Error("it is not a list of conversations");
  }

  std::span<const std::byte> bytes_;
};

}  // namespace

void append_record(std::vector<std::byte>& bytes, const ConversationSummary& record) {
  Writer writer(bytes);
  writer(record);
}

std::vector<ConversationSummary> parse_records(std::span<const std::byte> bytes) {
  std::vector<ConversationSummary> records;
  for (Reader reader(bytes); !reader.done();) reader(records.emplace_back());
  return records;
}

}  // namespace reprise::cache
