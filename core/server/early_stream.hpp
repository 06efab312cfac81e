// What a client hears while its request is prepared. Preparation is all that comes before the
// engine's queue: waiting for the model and for room, parsing, pictures, transcripts from a tier,
// compression and tokenizing.
#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>

#include "core/server/api_error.hpp"
#include "core/server/http/http.hpp"

namespace reprise {

/// How a protocol spells a stream that has no reply yet. Each gives one or more complete events.
struct StreamShape {
  std::function<std::string()> heartbeat;
  std::function<std::string(const Refusal&)> failure;
};

/// A stream that is prepared within one heartbeat is not begun until then, so that a refusal can be
/// an HTTP error. Otherwise this begins it, and gives it heartbeats. Any thread may call, and no
/// call waits for the preparation.
class EarlyStream : public std::enable_shared_from_this<EarlyStream> {
 public:
  EarlyStream(std::shared_ptr<http::Responder> responder, StreamShape shape)
      : responder_(std::move(responder)), shape_(std::move(shape)) {}

  /// Starts to count the silence. The request may wait for room before it is parsed, so when the
  /// first heartbeat is due, this looks in its body for `"stream": true`.
  void start(std::weak_ptr<const http::Request> request);

  /// The request has asked for a stream.
  void expect_stream();
  /// Uses `shape` for all later heartbeats and failures.
  void respell(StreamShape shape);

  /// Ends the heartbeats, and leaves the stream to the caller. It has begun by then.
  void hand_over();
  /// Ends the stream with this failure, and begins it first if need be.
  void fail(const Refusal& refusal);
  /// Calls `fail` if the stream has begun. Otherwise it sends `response`.
  void refuse(const Refusal& refusal, http::Response response);

 private:
  void on_silence(const std::weak_ptr<const http::Request>& request);
  // With the mutex held.
  void begin();
  void beat_if_due();
  void end_with(const Refusal& refusal);

  const std::shared_ptr<http::Responder> responder_;
  std::mutex mutex_;
  StreamShape shape_;
  bool is_stream_ = false;
  bool due_ = false;
  bool begun_ = false;
  bool over_ = false;
};

}  // namespace reprise
