#include "core/lib/hub/http.hpp"

#include <curl/curl.h>
#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <exception>
#include <memory>
#include <sstream>
#include <thread>

#include "core/lib/base/log.hpp"
#include "core/lib/base/platform.hpp"
#include "core/lib/base/strings.hpp"
#include "core/lib/hub/cache.hpp"
#include "core/lib/hub/judge.hpp"

namespace reprise::hub {
namespace {
using namespace std::chrono_literals;

constexpr int kAttempts = 4;
constexpr auto kFirstPause = 250ms;
constexpr auto kLongestPause = 301s;  // The hub counts requests over five minutes.
constexpr long kConnectSeconds = 10;
constexpr long kStallSeconds = 60;

struct TokenRejected : Error {
  using Error::Error;
};

std::string find_token() {
  std::string text = environment_variable("HF_TOKEN");
  if (text.empty()) text = environment_variable("HUGGING_FACE_HUB_TOKEN");
  if (text.empty()) {
    const std::string path = environment_variable("HF_TOKEN_PATH");
    try {
      text = read_text_file(path.empty() ? home_folder() / "token" : expand_home(path), 4096);
    } catch (const Error& error) {
      log::debug(std::string("no saved token: ") + error.what());
    }
  }
  // One word, so that no line break reaches a header.
  std::string token;
  std::istringstream(text) >> token;
  return token;
}

struct Transfer {
  CURL* curl;
  const Client::Sink& sink;
  std::uint64_t first;
  std::uint64_t received = 0;
  std::exception_ptr failure = nullptr;

  long status() const {
    long code = 0;
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &code);
    return code;
  }

  /// Whether the answer is the hub's own, and not that of the storage that it redirects to.
  bool is_from(const std::string& endpoint) const {
    long redirects = 0;
    const char* url = nullptr;
    curl_easy_getinfo(curl, CURLINFO_REDIRECT_COUNT, &redirects);
    curl_easy_getinfo(curl, CURLINFO_EFFECTIVE_URL, &url);
    return redirects == 0 || (url != nullptr && std::string_view(url).starts_with(endpoint + '/'));
  }

  std::string header(const char* name) const {
    curl_header* found = nullptr;
    return curl_easy_header(curl, name, 0, CURLH_HEADER, -1, &found) == CURLHE_OK ? found->value
                                                                                  : "";
  }

  static std::size_t write(char* bytes, std::size_t /*one*/, std::size_t count, void* context) {
    auto& self = *static_cast<Transfer*>(context);
    const long status = self.status();
    if (status != 200 && status != 206) return 0;
    try {
      self.sink((status == 206 ? self.first : 0) + self.received, {bytes, count});
    } catch (...) {
      self.failure = std::current_exception();
      return 0;
    }
    self.received += count;
    return count;
  }
};

void configure(CURL* curl) {
  curl_easy_setopt(curl, CURLOPT_USERAGENT, "reprise");
  curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
  curl_easy_setopt(curl, CURLOPT_FOLLOWLOCATION, 1L);
  curl_easy_setopt(curl, CURLOPT_MAXREDIRS, 10L);
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, 512L << 10);
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, kConnectSeconds);
  const long patience = std::atol(environment_variable("HF_HUB_DOWNLOAD_TIMEOUT").c_str());
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, patience > 0 ? patience : kStallSeconds);
  if (const std::string bundle = environment_variable("SSL_CERT_FILE"); !bundle.empty()) {
    curl_easy_setopt(curl, CURLOPT_CAINFO, bundle.c_str());
  }
}

/// From `RateLimit: "api";r=0;t=55`, which every reply has: with none remaining, the seconds to the
/// next window. Otherwise from Retry-After.
std::chrono::seconds asked_pause(const Transfer& transfer) {
  curl_off_t seconds = 0;
  curl_easy_getinfo(transfer.curl, CURLINFO_RETRY_AFTER, &seconds);
  std::string limit = transfer.header("ratelimit");
  std::erase(limit, ' ');
  constexpr std::string_view kSpent = ";r=0;t=";
  if (const std::size_t at = limit.find(kSpent); at != limit.npos && transfer.status() == 429) {
    int whole = 0;
    std::from_chars(limit.data() + at + kSpent.size(), limit.data() + limit.size(), whole);
    seconds = curl_off_t{whole} + 1;
  }
  return std::chrono::seconds(std::clamp<curl_off_t>(seconds, 0, kLongestPause.count()));
}

[[noreturn]] void refuse_status(const Transfer& transfer, bool from_hub, bool has_token) {
  const long status = transfer.status();
  const std::string answer = fmt::format("the hub answered {}", status);
  if (from_hub && status == 401 && has_token) {
    throw TokenRejected(answer + "; the token may have expired, so log in again or set HF_TOKEN");
  }
  if (from_hub && (status == 401 || status == 403)) {
    throw Unavailable(answer + "; check the name, and for a private or gated model " +
                      (has_token ? "that the token has access" : "set HF_TOKEN"));
  }
  if (from_hub && status == 404) throw Unavailable(answer + "; check the name and the revision");
  // The storage answers 403 to a link that has expired, and the next attempt gets a new one.
  if (status != 403 && status != 408 && status != 429 && status < 500) {
    throw Error(answer + "; check HF_ENDPOINT");
  }
  TransientError error(answer + "; try again later");
  error.retry_after = asked_pause(transfer);
  throw TransientError(error);
}

[[noreturn]] void refuse_transport(CURLcode code, const std::string& detail) {
  const std::string message =
      fmt::format("the connection to the hub failed ({}); check the network and HF_ENDPOINT",
                  detail.empty() ? curl_easy_strerror(code) : detail);
  for (const CURLcode lasting :
       {CURLE_UNSUPPORTED_PROTOCOL, CURLE_URL_MALFORMAT, CURLE_TOO_MANY_REDIRECTS,
        CURLE_PEER_FAILED_VERIFICATION, CURLE_SSL_CACERT_BADFILE}) {
    if (code == lasting) throw Error(message);
  }
  throw TransientError(message);
}

/// From `<URL>; rel="next"`. The host is dropped: a mirror passes on links to the hub behind it.
std::string next_page(const std::string& links) {
  const std::size_t end = links.find(">; rel=\"next\"");
  if (end == links.npos) return "";
  const std::size_t start = links.rfind("/api/", end);
  if (start == links.npos)
    throw Error("the hub's link to its next page is not valid; check HF_ENDPOINT");
  return links.substr(start, end - start);
}

}  // namespace

void with_retries(const std::function<void()>& attempt,
                  const std::function<std::uint64_t()>& progress) {
  std::uint64_t height = progress();
  for (int failures = 0;; ++failures) {
    try {
      return attempt();
    } catch (const TransientError& error) {
      if (const std::uint64_t now = progress(); now > height) {
        height = now;
        failures = 0;
      }
      if (failures + 1 == kAttempts) throw;
      const auto pause =
          std::max<std::chrono::milliseconds>(kFirstPause * (1 << 2 * failures), error.retry_after);
      const std::string_view cause = error.what();
      log::info(fmt::format("{}; retrying in {} s", cause.substr(0, cause.rfind(';')),
                            pause.count() / 1000.0));
      std::this_thread::sleep_for(pause);
    }
  }
}

Client::Client()
    : endpoint_(environment_variable("HF_ENDPOINT")),
      token_(find_token()),
      curl_(curl_easy_init(), curl_easy_cleanup) {
  if (!curl_) throw std::bad_alloc();
  while (endpoint_.ends_with('/')) endpoint_.pop_back();
  if (endpoint_.empty()) endpoint_ = "https://huggingface.co";
}

std::string Client::get(const std::string& path, const Range& range, const Sink& sink) {
  try {
    return request(path, range, sink, token_);
  } catch (const TokenRejected& rejection) {
    try {
      std::string next = request(path, range, sink, "");
      log::warning("the hub rejects the token, which may have expired; going on without it");
      token_.clear();
      return next;
    } catch (const Unavailable&) {
      throw Error(rejection.what());
    }
  }
}

std::string Client::request(const std::string& path, const Range& range, const Sink& sink,
                            const std::string& token) {
  CURL* curl = curl_.get();
  curl_easy_reset(curl);
  Transfer transfer{curl, sink, range.first};
  char detail[CURL_ERROR_SIZE] = "";
  configure(curl);
  curl_easy_setopt(curl, CURLOPT_URL, (endpoint_ + path).c_str());
  curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, detail);
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, Transfer::write);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &transfer);
  if (range.first > 0 || range.end) {
    const std::string last = range.end ? std::to_string(*range.end - 1) : "";
    curl_easy_setopt(curl, CURLOPT_RANGE, fmt::format("{}-{}", range.first, last).c_str());
  }
  if (!token.empty()) {
    // libcurl withholds credentials once a redirect changes the host, the port or the scheme.
    curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, token.c_str());
  }

  const CURLcode code = curl_easy_perform(curl);
  curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, nullptr);
  if (transfer.failure) std::rethrow_exception(transfer.failure);
  if (code != CURLE_OK && code != CURLE_WRITE_ERROR) refuse_transport(code, detail);
  if (transfer.status() != 200 && transfer.status() != 206)
    refuse_status(transfer, transfer.is_from(endpoint_), !token.empty());
  return next_page(transfer.header("link"));
}

}  // namespace reprise::hub
