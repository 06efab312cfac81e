#include "core/lib/hub/http.hpp"

#include <curl/curl.h>
#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <exception>
#include <memory>
#include <sstream>
#include <thread>

#include "core/lib/base/log.hpp"
#include "core/lib/base/platform.hpp"
#include "core/lib/base/strings.hpp"
#include "core/lib/hub/cache.hpp"

namespace reprise::hub {
namespace {
using namespace std::chrono_literals;

constexpr int kAttempts = 4;
constexpr auto kFirstPause = 250ms;
constexpr auto kLongestPause = 60s;
constexpr long kConnectSeconds = 10;
constexpr long kStallSeconds = 60;

std::string find_token() {
  std::string text = environment_variable("HF_TOKEN");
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

[[noreturn]] void refuse_status(const Transfer& transfer, bool has_token) {
  const long status = transfer.status();
  const std::string answer = fmt::format("the hub answered {}", status);
  if (status == 401 || status == 403) {
    throw Error(answer + "; check the name, and for a private or gated model " +
                (has_token ? "that the token has access" : "set HF_TOKEN"));
  }
  if (status == 404) throw Error(answer + "; check the name and the revision");
  if (status != 408 && status != 429 && status < 500) throw Error(answer + "; check HF_ENDPOINT");
  curl_off_t seconds = 0;
  curl_easy_getinfo(transfer.curl, CURLINFO_RETRY_AFTER, &seconds);
  TransientError error(answer + "; try again later");
  error.retry_after =
      std::chrono::seconds(std::clamp<curl_off_t>(seconds, 0, kLongestPause.count()));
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

Client::Client() : endpoint_(environment_variable("HF_ENDPOINT")), token_(find_token()) {
  while (endpoint_.ends_with('/')) endpoint_.pop_back();
  if (endpoint_.empty()) endpoint_ = "https://huggingface.co";
}

std::string Client::get(const std::string& path, std::uint64_t first, const Sink& sink) const {
  const std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> handle(curl_easy_init(),
                                                                   curl_easy_cleanup);
  CURL* curl = handle.get();
  if (curl == nullptr) throw std::bad_alloc();
  Transfer transfer{curl, sink, first};
  char detail[CURL_ERROR_SIZE] = "";
  configure(curl);
  curl_easy_setopt(curl, CURLOPT_URL, (endpoint_ + path).c_str());
  curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, detail);
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, Transfer::write);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &transfer);
  if (first > 0) curl_easy_setopt(curl, CURLOPT_RANGE, fmt::format("{}-", first).c_str());
  if (!token_.empty()) {
    // libcurl withholds credentials once a redirect changes the host, the port or the scheme.
    curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, token_.c_str());
  }

  const CURLcode code = curl_easy_perform(curl);
  curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, nullptr);
  if (transfer.failure) std::rethrow_exception(transfer.failure);
  if (code != CURLE_OK && code != CURLE_WRITE_ERROR) refuse_transport(code, detail);
  if (transfer.status() != 200 && transfer.status() != 206)
    refuse_status(transfer, !token_.empty());
  return next_page(transfer.header("link"));
}

}  // namespace reprise::hub
