#include "core/server/request_memory.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>

#include "core/lib/base/strings.hpp"
#include "core/server/api_error.hpp"
#include "core/server/request_cost.hpp"

namespace reprise {
namespace {

using Span = Ledger::Span;

/// An object with a token, its bytes and its log-probability; and that as text.
constexpr std::uint64_t kBytesPerScore = 640;
constexpr std::uint64_t kScoreBytesAtOnce = 256 << 10;
constexpr std::uint64_t kHeldPerRequest = 16 << 10;
constexpr std::chrono::seconds kRoomTimeout(10);
/// Others' work is likely to end within this, which is better than evicting a conversation.
constexpr std::chrono::seconds kWaitBeforeEvicting(2);
/// It is shorter, since the request holds room meanwhile that others may be waiting for.
constexpr std::chrono::seconds kExtraTimeout(5);

ApiError no_room_now() {
  return ApiError({429,
                   "the requests in flight have taken their share of memory.limit; try again when "
                   "some are answered, or raise the limit",
                   "", "memory_full"});
}

ApiError no_room_ever(std::uint64_t bytes, std::uint64_t room, std::string_view remedy) {
  return ApiError({413,
                   fmt::format("the request could take {} or more, over the {} that memory.limit "
                               "leaves; {}, or raise the limit",
                               format_size(bytes), format_size(room), remedy),
                   "", "request_too_large"});
}

void check_body_size(std::uint64_t bytes, std::uint64_t largest) {
  if (bytes <= largest) return;
  throw ApiError({413,
                  fmt::format("the request body is over the {} that memory.limit leaves room to "
                              "read; send less, or raise the limit",
                              format_size(largest)),
                  "", "request_too_large"});
}

/// Null if there is no room just now.
Ledger::Charge charge_if_free(Ledger& ledger, std::uint64_t bytes, Span span) {
  try {
    return ledger.charge(kRequestsPayer, "", bytes, span);
  } catch (const OverLimit&) {
    return nullptr;
  }
}

/// They end together, `first` first.
Ledger::Charge both(Ledger::Charge first, Ledger::Charge second) {
  return std::make_shared<std::pair<Ledger::Charge, Ledger::Charge>>(std::move(second),
                                                                     std::move(first));
}

}  // namespace

Ledger::Charge RequestMemory::to_hold(Ledger& ledger, std::uint64_t body_bytes) {
  const std::uint64_t third = ledger.most_for(kRequestsPayer) / 3;
  const std::uint64_t room = std::min(third, ledger.most_for(kRequestsPayer, Span::lasting));
  const std::uint64_t largest =
      std::min(2 * third / cost::kLeastPerByte, room - std::min(room, kHeldPerRequest));
  check_body_size(body_bytes, largest);
  const std::uint64_t bytes = kHeldPerRequest + body_bytes;
  std::unique_lock lock(mutex_);
  if (holding_ + bytes > room) throw no_room_now();
  const std::shared_ptr<void> counted = count(bytes, holding_, lock);
  Ledger::Charge charge = charge_if_free(ledger, bytes, Span::lasting);
  if (!charge) throw no_room_now();
  return both(std::move(charge), counted);
}

std::shared_ptr<void> RequestMemory::make_way(Ledger& ledger, std::uint64_t body_bytes) {
  const std::uint64_t bytes = kHeldPerRequest + body_bytes;
  const std::uint64_t third = ledger.most_for(kRequestsPayer) / 3;
  if (const std::lock_guard lock(mutex_); holding_ + bytes > third) return nullptr;
  return ledger.want(kRequestsPayer, bytes);
}

Ledger::Charge RequestMemory::to_work(Ledger& ledger, std::string_view body) {
  const std::uint64_t room = ledger.most_for(kRequestsPayer) / 3 * 2;
  const std::uint64_t bytes = cost::to_work(body);
  if (bytes == 0) return nullptr;
  if (bytes > room) throw no_room_ever(bytes, room, "send fewer messages and tools");

  const auto start = std::chrono::steady_clock::now();
  Ledger::Charge charge;
  const auto has_turn = [&] { return working_ == 0 || working_ + bytes <= room; };
  const auto needs_no_wait = [&] {
    if (has_turn()) charge = charge_if_free(ledger, bytes, Span::brief);
    return charge != nullptr || working_ == 0;
  };
  std::unique_lock lock(mutex_);
  if (!freed_.wait_until(lock, start + kWaitBeforeEvicting, needs_no_wait) &&
      !freed_.wait_until(lock, start + kRoomTimeout, has_turn)) {
    throw no_room_now();
  }
  const std::shared_ptr<void> counted = count(bytes, working_, lock);
  try {
    const auto left = kRoomTimeout - (std::chrono::steady_clock::now() - start);
    if (!charge) {
      charge = ledger.await(kRequestsPayer, bytes, std::chrono::ceil<Ledger::Timeout>(left));
    }
  } catch (const OverLimit&) {
    throw no_room_now();
  }
  return both(std::move(charge), counted);
}

std::shared_ptr<void> RequestMemory::count(std::uint64_t bytes, std::uint64_t& counter,
                                           std::unique_lock<std::mutex>& lock) {
  counter += bytes;
  lock.unlock();
  return {this, [this, bytes, &counter](void* /*room*/) {
            const std::lock_guard relock(mutex_);
            counter -= bytes;
            freed_.notify_all();
          }};
}

Ledger::Charge hold_body(Ledger& bodies, std::uint64_t body_bytes) {
  check_body_size(body_bytes, bodies.most_for(kRequestsPayer) - kHeldPerRequest);
  Ledger::Charge charge = charge_if_free(bodies, kHeldPerRequest + body_bytes, Span::lasting);
  if (!charge) throw no_room_now();
  return charge;
}

ExtraMemory::ExtraMemory(const ServiceMemory& memory, std::string_view body)
    : memory_(memory),
      body_bytes_(body.size()),
      brief_(cost::to_work(body)),
      lasting_(kHeldPerRequest + body.size()) {}

Ledger::Charge ExtraMemory::await(std::uint64_t bytes, Span span, std::string_view remedy,
                                  Ledger::Timeout timeout) {
  Ledger& ledger = *memory_.ledger;
  const std::uint64_t held = brief_;
  (span == Span::lasting ? lasting_ : brief_) += bytes;
  if (const std::uint64_t room = ledger.most_for(kRequestsPayer, Span::lasting); lasting_ > room) {
    throw no_room_ever(lasting_, room, remedy);
  }
  if (const std::uint64_t room = ledger.most_for(kRequestsPayer); lasting_ + brief_ > room) {
    throw no_room_ever(lasting_ + brief_, room, remedy);
  }
  try {
    return ledger.await(kRequestsPayer, bytes, timeout, span, held);
  } catch (const OverLimit&) {
    throw no_room_now();
  }
}

void ExtraMemory::to_render(const Conversation& conversation) {
  constexpr std::string_view kRemedy = "send fewer messages and tools";
  const std::uint64_t bytes = cost::to_render(conversation);
  if (bytes <= brief_) return;
  // The messages themselves are in memory already, so the request may not wait without their room.
  const std::uint64_t present = (bytes - brief_) / 8;
  charges_.push_back(await(present, Span::brief, kRemedy, {}));
  add(bytes - brief_, kRemedy);
}

void ExtraMemory::add(std::uint64_t bytes, std::string_view remedy) {
  charges_.push_back(await(bytes, Span::brief, remedy, kExtraTimeout));
}

std::function<void(std::uint64_t)> ExtraMemory::for_schemas() {
  return [this](std::uint64_t bytes) { add(bytes, "simplify its schemas"); };
}

Ledger::Charge ExtraMemory::to_answer(const Request& request, const OutputOptions& output_options,
                                      const Conversation& rendered) {
  // The engine refuses this one, in the words that clients know.
  if (request.prompt.size() > memory_.plan.context) return nullptr;
  // The body will be freed, but its charge lasts.
  const std::uint64_t bytes =
      std::max(cost::to_answer(request, output_options, rendered), body_bytes_) - body_bytes_;
  Ledger::Charge kept =
      await(bytes, Span::lasting, "send fewer messages, pictures and tools, or simpler schemas",
            kExtraTimeout);
  std::uint64_t decoding = 0;
  for (const PlacedPicture& placed : request.pictures) {
    decoding = std::max(
        decoding, decoding_bytes(std::uint64_t{placed.picture->width} * placed.picture->height));
  }
  if (decoding == 0) return kept;
  return both(std::move(kept), memory_.decoding->at_least(decoding, [&] {
    return await(decoding, Span::lasting, "scale its largest picture down", kExtraTimeout);
  }));
}

Ledger::Charge ExtraMemory::to_keep(std::uint64_t bytes, std::string_view remedy) {
  return await(bytes, Span::lasting, remedy, kExtraTimeout);
}

void ScoreMemory::add(std::span<const ScoredToken> scores) {
  for (const ScoredToken& scored : scores) needed_ += kBytesPerScore * (1 + scored.top.size());
  if (needed_ <= charged_) return;
  const std::uint64_t more = needed_ - charged_ + kScoreBytesAtOnce;
  try {
    charges_.push_back(ledger_->charge(kRequestsPayer, "", more, Span::lasting));
  } catch (const OverLimit&) {
    throw ApiError({429,
                    "the reply's log-probabilities do not fit in memory.limit; stream the reply, "
                    "ask for fewer of them, or raise the limit",
                    "", "memory_full"});
  }
  charged_ += more;
}

}  // namespace reprise
