// What `$ref` means within one JSON Schema document. Nothing is ever fetched.
#pragma once

#include <map>
#include <string>
#include <string_view>

#include "core/lib/base/json.hpp"

namespace reprise::schema {

/// Follows JSON Pointers, `$id`s and anchors, in a time that does not grow with the number of
/// definitions. It indexes the document as it is asked, so only one thread may use it at a time.
class References {
 public:
  /// `root` must outlive it.
  explicit References(const Json& root) : root_(root) {}

  const Json& root() const { return root_; }

  /// The schema that `reference` names, as the schema object `holder` spells it: "#/$defs/a~1b",
  /// "#anchor", or the `$id` of a part with either. Null if the document has no such place.
  const Json* find(const Json& holder, const Json& reference);

  /// A member or item of a part of the document. Null if it has none of that name.
  const Json* member(const Json& parent, std::string_view name);

 private:
  void index(const Json& schema, std::string base);
  const Json* follow(const Json& resource, std::string_view pointer);

  const Json& root_;
  std::map<std::string, const Json*> named_;  ///< By URI, which for an anchor has a fragment.
  std::map<const Json*, std::string> bases_;  ///< Of the schemas that refer to others.
  std::map<const Json*, std::map<std::string, const Json*, std::less<>>> members_;
};

/// Whether the keyword's value names another schema. A dynamic reference counts as a plain one.
inline bool is_reference(std::string_view keyword) {
  return keyword == "$ref" || keyword == "$dynamicRef" || keyword == "$recursiveRef";
}

}  // namespace reprise::schema
