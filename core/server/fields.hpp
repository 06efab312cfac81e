// Takes a request's JSON apart. Every fault names its field, and no field is ignored unnoticed.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>
#include <unordered_set>
#include <utility>
#include <vector>

#include "core/lib/base/json.hpp"

namespace reprise {

class RequestBody;

/// A place in a RequestBody, which must outlive it. Null counts as absent. Asking for a type or
/// range that the value does not have, or for an absent value, throws ApiError.
class Field {
 public:
  explicit operator bool() const { return value_ != nullptr; }
  const std::string& name() const { return name_; }

  bool is_string() const;
  bool is_array() const;
  bool is_object() const;
  /// Whether the value equals the JSON text `json`.
  bool is(std::string_view json) const;

  const std::string& string() const;
  std::string string_or_empty() const { return *this ? string() : std::string(); }
  bool boolean_or(bool absent) const;
  double number(double least, double most) const;
  /// 5.0 is an integer too.
  std::int64_t integer(std::int64_t least, std::int64_t most) const;
  /// A signed or unsigned integer's 64 bits.
  std::uint64_t bits() const;
  /// Its JSON text, which does not make its members count as used.
  std::string text() const;
  /// An object's JSON text, whatever is in it.
  std::string object_text() const;

  /// An array's length; 0 if absent.
  std::size_t size() const;
  Field at(std::size_t index) const;
  /// An object's member, which now counts as used; absent if the object is.
  Field operator[](std::string_view key) const;
  std::vector<std::pair<std::string, Field>> members() const;
  /// Counts these members as used: they are labels, or ask for what happens anyway.
  void accept(std::initializer_list<std::string_view> keys) const;
  /// No member of this object will be reported as unused.
  void accept_members() const;

  /// Throws ApiError with the message "<name> <complaint>".
  [[noreturn]] void refuse(std::string_view complaint) const;
  /// Refuses with "must be <wanted>, not <the value>".
  [[noreturn]] void expected(std::string_view wanted) const;

 private:
  friend class RequestBody;
  Field(RequestBody& body, const Json* value, std::string name);

  RequestBody* body_;
  const Json* value_;
  std::string name_;
};

class RequestBody {
 public:
  /// Throws Error unless `text` is a JSON object.
  explicit RequestBody(std::string_view text);
  ~RequestBody();

  Field operator[](std::string_view key) { return Field(*this, root_.get(), "")[key]; }

  /// Notes something that the client should know, once.
  void warn(std::string warning);
  /// Those notes, and one for each member that nobody used, of the objects that were looked into.
  std::vector<std::string> warnings() const;

 private:
  friend class Field;
  void find_unused(const Json& value, const std::string& name,
                   std::vector<std::string>& unused) const;

  std::unique_ptr<const Json> root_;
  std::unordered_set<const Json*> used_;
  std::unordered_set<const Json*> opened_;
  std::vector<std::string> warnings_;
};

}  // namespace reprise
