#include "core/lib/base/json.hpp"

#include <fmt/format.h>

#include <charconv>
#include <map>
#include <nlohmann/json.hpp>
#include <vector>

#include "core/lib/base/error.hpp"
#include "core/lib/base/strings.hpp"

namespace reprise {
namespace {

// The library's own builder searches an ordered object for every key that it adds, and copies all
// its members whenever it grows. A vocabulary or a hostile request would take minutes.
class Builder {
 public:
  explicit Builder(std::string_view what) : what_(what) {}
  Json take() { return std::move(result_); }

  bool null() { return add(nullptr); }
  bool boolean(bool value) { return add(value); }
  bool number_integer(std::int64_t value) { return add(value); }
  bool number_unsigned(std::uint64_t value) { return add(value); }
  bool number_float(double value, const std::string& /*spelling*/) { return add(value); }
  bool string(std::string& value) { return add(std::move(value)); }
  static bool binary(Json::binary_t& /*value*/) { return false; }
  bool start_object(std::size_t /*count*/) { return open(); }
  bool start_array(std::size_t /*count*/) { return open(); }

  bool key(std::string& name) {
    open_.back().keys.push_back(std::move(name));
    return true;
  }

  bool end_array() { return close(std::move(open_.back().values)); }

  bool end_object() {
    auto& [keys, values] = open_.back();
    Json::object_t object;
    object.reserve(keys.size());
    std::map<std::string_view, Json*> seen;
    for (std::size_t i = 0; i < keys.size(); ++i) {
      Json*& member = seen[keys[i]];
      if (member == nullptr) member = &object.emplace_back(keys[i], nullptr).second;
      *member = std::move(values[i]);
    }
    return close(std::move(object));
  }

  bool parse_error(std::size_t byte, const std::string& /*token*/, const Json::exception& error) {
    std::string_view reason = error.what();
    reason.remove_prefix(reason.find("] ") + 2);
    reason = reason.substr(0, std::min<std::size_t>(reason.find("; last read"), 200));
    throw Error(fmt::format("{} is not valid JSON ({}); correct it near byte {}", what_,
                            printable(reason), byte));
  }

 private:
  struct Container {
    std::vector<std::string> keys;
    Json::array_t values;
  };

  bool open() {
    if (open_.size() == kMaxJsonDepth) {
      throw Error(
          fmt::format("{} is nested over {} levels deep; flatten it", what_, kMaxJsonDepth));
    }
    open_.emplace_back();
    return true;
  }

  bool close(Json value) {
    open_.pop_back();
    return add(std::move(value));
  }

  bool add(Json value) {
    (open_.empty() ? result_ : open_.back().values.emplace_back()) = std::move(value);
    return true;
  }

  std::string_view what_;
  std::vector<Container> open_;
  Json result_;
};

/// The code unit of an escape at `at`, less its low ten bits; 0 if there is none.
unsigned escape_range(std::string_view text, std::size_t at) {
  unsigned unit = 0;
  if (at + 6 <= text.size() && text.substr(at, 2) == "\\u") {
    std::from_chars(text.data() + at + 2, text.data() + at + 6, unit, 16);
  }
  return unit & 0xFC00;
}

/// A copy with its lone surrogates replaced; empty if it has none.
std::string mend_surrogates(std::string_view text) {
  std::string mended;
  for (std::size_t at = text.find('\\'); at != text.npos; at = text.find('\\', at + 2)) {
    const unsigned range = escape_range(text, at);
    if (range == 0xD800 && escape_range(text, at + 6) == 0xDC00) {
      at += 6;
    } else if (range == 0xD800 || range == 0xDC00) {
      if (mended.empty()) mended = text;
      mended.replace(at + 2, 4, "FFFD");
    }
  }
  return mended;
}

}  // namespace

Json parse_json(std::string_view text, std::string_view what) {
  // The library takes a zero byte for the end, and would pass over the rest. Padding is harmless.
  text = text.substr(0, text.find_last_not_of('\0') + 1);
  if (const std::size_t zero = text.find('\0'); zero != text.npos) {
    throw Error(
        fmt::format("{} is not valid JSON: byte {} is zero; save or send it as UTF-8", what, zero));
  }
  Builder builder(what);
  const std::string mended = mend_surrogates(text);
  Json::sax_parse(mended.empty() ? text : mended, &builder);
  return builder.take();
}

std::string dump_json(const Json& value, int indent) {
  return value.dump(indent, ' ', false, Json::error_handler_t::replace);
}

}  // namespace reprise
