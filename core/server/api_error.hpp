// Refusals of requests, in no protocol's shape yet.
#pragma once

#include <string>
#include <utility>

#include "core/lib/base/error.hpp"

namespace reprise {

/// Why a request gets no answer, before any protocol has given that its shape.
struct Refusal {
  int status = 400;
  std::string message;
  std::string field;  ///< Such as "messages[2].role"; or empty.
  std::string code;   ///< For programs to match, such as "context_length_exceeded"; or empty.
};

class ApiError : public Error {
 public:
  explicit ApiError(Refusal refusal) : Error(refusal.message), refusal_(std::move(refusal)) {}
  const Refusal& refusal() const { return refusal_; }

 private:
  Refusal refusal_;
};

inline Refusal shutting_down() {
  return {503, "the server is shutting down; try again when it is back", "", "shutting_down"};
}

}  // namespace reprise
