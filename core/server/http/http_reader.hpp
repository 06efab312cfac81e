// Parses one request from a connection's bytes, within the limits.
// Only http.cpp includes it, since Asio and Beast are too slow to compile twice.
#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/string_body.hpp>

#include "core/lib/base/strings.hpp"
#include "core/server/http/http.hpp"

namespace reprise::http {

namespace asio = boost::asio;
namespace beast = boost::beast;
using ErrorCode = boost::system::error_code;

/// Reads one request from bytes, within the limits on its size.
class RequestReader {
 public:
  enum class Progress { wants_more, moved, failed };

  explicit RequestReader(const Limits& limits) : limits_(limits) {
    parser_.header_limit(static_cast<std::uint32_t>(limits.header_bytes));
    parser_.body_limit(limits.body_bytes);
  }

  /// Takes what it can from the start of `inbox`, and stops at the end of the head.
  Progress take(std::string& inbox) {
    const bool in_head = !has_head();
    const std::size_t used = parser_.put(asio::buffer(inbox), error_);
    inbox.erase(0, used);
    const bool wants_more = error_ == beast::http::error::need_more;
    // Beast's own limit starts afresh with each piece that it is given.
    if (in_head) header_bytes_ += used;
    if ((in_head ? header_bytes_ : 0) + (wants_more ? inbox.size() : 0) > limits_.header_bytes) {
      error_ = beast::http::error::header_limit;
      return Progress::failed;
    }
    if (wants_more) return Progress::wants_more;
    return error_ ? Progress::failed : Progress::moved;
  }

  /// The status and the message, once `take` has failed.
  std::pair<int, std::string> failure() const {
    if (error_ == beast::http::error::body_limit) {
      return {413, fmt::format("the request body is over the limit of {}; send less",
                               format_size(limits_.body_bytes))};
    }
    if (error_ == beast::http::error::header_limit) {
      return {431, fmt::format("the request headers are over the limit of {}; send fewer",
                               format_size(limits_.header_bytes))};
    }
    return {400, fmt::format("the request is not HTTP/1.1 ({}); use an HTTP client and http://",
                             error_.message())};
  }

  bool has_begun() const { return parser_.got_some(); }
  bool has_head() const { return parser_.is_header_done(); }
  bool is_done() const { return parser_.is_done(); }
  bool wants_head_only() const { return parser_.get().method() == beast::http::verb::head; }
  bool takes_chunks() const { return parser_.get().version() >= 11; }
  bool keeps_alive() const { return parser_.keep_alive(); }

  /// As much of it as has come.
  Request head() const {
    const auto& message = parser_.get();
    const std::string target = message.target();
    const std::size_t mark = std::min(target.find('?'), target.size());
    Request request{.method = wants_head_only() ? "GET" : std::string(message.method_string()),
                    .path = target.substr(0, mark),
                    .query = target.substr(std::min(mark + 1, target.size()))};
    for (const auto& field : message) {
      request.headers.emplace_back(field.name_string(), field.value());
    }
    return request;
  }

  /// As announced; or as much as has come, if its length is unknown.
  std::uint64_t body_bytes() const {
    return parser_.content_length().value_or(parser_.get().body().size());
  }
  std::string take_body() { return std::move(parser_.get().body()); }

 private:
  const Limits& limits_;
  beast::http::request_parser<beast::http::string_body> parser_;
  std::size_t header_bytes_ = 0;
  ErrorCode error_;
};

}  // namespace reprise::http
