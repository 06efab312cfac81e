#include "core/server/request_room.hpp"

#include <fmt/core.h>

#include <chrono>

#include "core/base/strings.hpp"
#include "core/server/api_error.hpp"
#include "core/service/service_memory.hpp"

namespace reprise {
namespace {

/// For each byte of a body: the body, and later its prompt's tokens and text.
constexpr std::uint64_t kHeldPerByte = 8;
/// The densest JSON, such as [[],[],...], takes about this much once it is parsed. Text takes less,
/// with its rendering and its tokens.
constexpr std::uint64_t kWorkPerByte = 32;
/// An object may be a message, of which the template and the history each keep copies.
constexpr std::uint64_t kWorkPerObject = 1280;
/// An object with a token, its bytes and its log-probability; and that as text.
constexpr std::uint64_t kBytesPerScore = 640;
constexpr std::uint64_t kScoreBytesAtOnce = 256 << 10;
constexpr std::uint64_t kHeldPerRequest = 16 << 10;
constexpr std::chrono::seconds kPatienceForRoom(10);

ApiError no_room_now() {
  return ApiError({429,
                   "the requests in flight have taken their share of memory.limit; try again when "
                   "some are answered, or raise the limit",
                   "", "memory_full"});
}

std::uint64_t count_objects(std::string_view json) {
  std::uint64_t objects = 0;
  bool in_string = false;
  for (std::size_t i = 0; i < json.size(); ++i) {
    if (json[i] == '\\') {
      ++i;
    } else if (json[i] == '"') {
      in_string = !in_string;
    } else if (json[i] == '{' && !in_string) {
      ++objects;
    }
  }
  return objects;
}

}  // namespace

Ledger::Charge RequestRoom::to_hold(Ledger& ledger, std::uint64_t body_bytes) {
  const std::uint64_t third = ledger.most_for(kRequestsOwner) / 3;
  if (const std::uint64_t largest = 2 * third / kWorkPerByte; body_bytes > largest) {
    throw ApiError({413,
                    fmt::format("the request body is over the {} that memory.limit leaves room to "
                                "read; send less, or raise the limit",
                                format_size(largest)),
                    "", "request_too_large"});
  }
  const std::uint64_t bytes = kHeldPerRequest + kHeldPerByte * body_bytes;
  const std::lock_guard lock(mutex_);
  if (holding_ + bytes > third) throw no_room_now();
  return counted(ledger, bytes, holding_);
}

Ledger::Charge RequestRoom::to_work(Ledger& ledger, std::string_view body) {
  const std::uint64_t room = ledger.most_for(kRequestsOwner) / 3 * 2;
  const std::uint64_t bytes = kWorkPerByte * body.size() + kWorkPerObject * count_objects(body);
  if (bytes > room) {
    throw ApiError({413,
                    fmt::format("the request could take {} to read, over the {} that memory.limit "
                                "leaves; send fewer messages and tools, or raise the limit",
                                format_size(bytes), format_size(room)),
                    "", "request_too_large"});
  }
  std::unique_lock lock(mutex_);
  const auto fits = [&] { return working_ == 0 || bytes == 0 || working_ + bytes <= room; };
  if (!freed_.wait_for(lock, kPatienceForRoom, fits)) throw no_room_now();
  return counted(ledger, bytes, working_);
}

Ledger::Charge RequestRoom::counted(Ledger& ledger, std::uint64_t bytes, std::uint64_t& counter) {
  Ledger::Charge charge;
  try {
    charge = ledger.charge(kRequestsOwner, "", bytes);
  } catch (const OverLimit&) {
    throw no_room_now();
  }
  counter += bytes;
  return {this, [this, bytes, &counter, charge = std::move(charge)](void* /*room*/) mutable {
            charge.reset();
            const std::lock_guard lock(mutex_);
            counter -= bytes;
            freed_.notify_all();
          }};
}

void ScoreRoom::add(std::span<const ScoredToken> scores) {
  for (const ScoredToken& scored : scores) needed_ += kBytesPerScore * (1 + scored.top.size());
  if (needed_ <= charged_) return;
  const std::uint64_t more = needed_ - charged_ + kScoreBytesAtOnce;
  try {
    charges_.push_back(ledger_->charge(kRequestsOwner, "", more));
  } catch (const OverLimit&) {
    throw ApiError({429,
                    "the reply's log-probabilities do not fit in memory.limit; stream the reply, "
                    "ask for fewer of them, or raise the limit",
                    "", "memory_full"});
  }
  charged_ += more;
}

}  // namespace reprise
