#include "core/cli/replay_client.hpp"

#include <curl/curl.h>
#include <fmt/format.h>

#include <exception>
#include <utility>

#include "core/lib/base/error.hpp"
#include "core/lib/base/strings.hpp"

namespace reprise::replaying {
namespace {

constexpr long kConnectSeconds = 10;
constexpr std::size_t kLargestBody = 64 << 20;

struct Transfer {
  CURL* curl;
  const Client::OnEvent& on_event;
  std::string unread;
  std::string event;
  std::exception_ptr failure;

  long status() const {
    long code = 0;
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &code);
    return code;
  }

  void take_line(std::string_view line) {
    if (line.ends_with('\r')) line.remove_suffix(1);
    if (line.empty() && !event.empty()) on_event(std::exchange(event, {}));
    if (!line.starts_with("data:")) return;
    line.remove_prefix(line.starts_with("data: ") ? 6 : 5);
    event.append(event.empty() ? "" : "\n").append(line);
  }

  void take(std::string_view bytes) {
    if (unread.size() + event.size() + bytes.size() > kLargestBody) {
      throw Error(
          fmt::format("the server's answer is over {}; check --url", format_size(kLargestBody)));
    }
    if (on_event && status() == 200) {
      for (auto end = bytes.find('\n'); end != bytes.npos; end = bytes.find('\n')) {
        take_line(std::exchange(unread, {}).append(bytes.substr(0, end)));
        bytes.remove_prefix(end + 1);
      }
    }
    unread += bytes;
  }

  static std::size_t write(char* bytes, std::size_t /*one*/, std::size_t count, void* context) {
    auto& self = *static_cast<Transfer*>(context);
    try {
      self.take({bytes, count});
    } catch (...) {
      self.failure = std::current_exception();
      return 0;
    }
    return count;
  }
};

std::string root_of(std::string_view url) {
  while (url.ends_with('/')) url.remove_suffix(1);
  for (const std::string_view end : {"/chat/completions", "/v1"}) {
    if (url.ends_with(end)) url.remove_suffix(end.size());
  }
  return std::string(url);
}

}  // namespace

struct Client::Impl {
  std::string root;
  std::function<bool()> stop;
  std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)> headers{nullptr, curl_slist_free_all};
  char detail[CURL_ERROR_SIZE] = "";
  std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> curl{curl_easy_init(), curl_easy_cleanup};
};

Client::Client(std::string_view url, const std::string& api_key)
    : impl_(std::make_unique<Impl>(Impl{root_of(url)})) {
  if (impl_->root.empty()) throw Error("--url is empty; give one such as http://127.0.0.1:8080");
  if (printable(api_key) != api_key) {
    throw Error("--api-key has a line break or another control character; remove it");
  }
  CURL* curl = impl_->curl.get();
  if (curl == nullptr) throw std::bad_alloc();
  curl_slist* headers = curl_slist_append(nullptr, "Content-Type: application/json");
  // Waiting for leave to send a large body would count as time to the first token.
  headers = curl_slist_append(headers, "Expect:");
  if (!api_key.empty()) {
    headers = curl_slist_append(headers, ("Authorization: Bearer " + api_key).c_str());
  }
  impl_->headers.reset(headers);
  curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
  curl_easy_setopt(curl, CURLOPT_USERAGENT, "reprise");
  curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, kConnectSeconds);
  curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, impl_->detail);
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, Transfer::write);
  // Otherwise it ignores SIGPIPE for a while, and a closed standard output goes unnoticed.
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
}

Client::~Client() = default;

void Client::set_timeout(std::chrono::seconds timeout) {
  curl_easy_setopt(impl_->curl.get(), CURLOPT_TIMEOUT, static_cast<long>(timeout.count()));
}

void Client::stop_when(std::function<bool()> stop) {
  impl_->stop = std::move(stop);
  const curl_xferinfo_callback ask = [](void* impl, curl_off_t, curl_off_t, curl_off_t,
                                        curl_off_t) {
    return static_cast<Impl*>(impl)->stop() ? 1 : 0;
  };
  curl_easy_setopt(impl_->curl.get(), CURLOPT_XFERINFOFUNCTION, ask);
  curl_easy_setopt(impl_->curl.get(), CURLOPT_XFERINFODATA, impl_.get());
  curl_easy_setopt(impl_->curl.get(), CURLOPT_NOPROGRESS, 0L);
}

Response Client::send(std::string_view path, const std::string& body, const OnEvent& on_event) {
  CURL* curl = impl_->curl.get();
  Transfer transfer{curl, on_event};
  curl_easy_setopt(curl, CURLOPT_URL, (impl_->root + std::string(path)).c_str());
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &transfer);
  curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(body.size()));
  curl_easy_setopt(curl, CURLOPT_POSTFIELDS, body.c_str());
  if (body.empty()) curl_easy_setopt(curl, CURLOPT_HTTPGET, 1L);

  const CURLcode code = curl_easy_perform(curl);
  if (transfer.failure) std::rethrow_exception(transfer.failure);
  if (code == CURLE_ABORTED_BY_CALLBACK) return {transfer.status(), {}, true};
  if (code != CURLE_OK) {
    throw Error(fmt::format("the connection failed ({}); check --url, and that the server runs",
                            *impl_->detail != 0 ? impl_->detail : curl_easy_strerror(code)));
  }
  if (on_event && transfer.status() == 200) transfer.take("\n\n");
  return {transfer.status(), std::move(transfer.unread)};
}

}  // namespace reprise::replaying
