#include "headrace/remote/client/transport.h"

#include <curl/curl.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>
#include <cstdlib>
#include <deque>

#include "headrace/base/ascii.h"
#include "headrace/base/poller.h"
#include "headrace/base/socket.h"
#include "headrace/remote/curl_options.h"
#include "headrace/remote/http.h"

namespace headrace {
namespace {

using Fault = Exchange::Fault;

constexpr int kMostRedirects = 20;  // some gateways keep a long request alive by redirecting it now and then
constexpr long kKeptConnections = 1024;

long milliseconds(double seconds) { return std::lround(std::clamp(seconds * 1000, 1.0, 2e9)); }

std::vector<std::string> header_lines(const EndpointOptions& options) {
  const auto visible = [](unsigned char c) { return c > ' ' && c <= '~'; };
  const auto control = [](unsigned char c) { return c < ' ' && c != '\t'; };
  std::vector<std::string> lines = {"Expect:"};  // or libcurl waits for leave to send a large body
  bool authorized = options.api_key.empty();
  for (const auto& [name, value] : options.headers) {
    if (name.empty() || !std::ranges::all_of(name, visible) || name.find_first_of(":;") != std::string::npos ||
        std::ranges::any_of(value, control)) {
      throw UsageError("a header needs a name without spaces or colons, and a value of one line.");
    }
    authorized = authorized || ascii_lower(name) == "authorization";
    lines.push_back(value.empty() ? name + ";" : fmt::format("{}: {}", name, value));
  }
  if (!std::ranges::all_of(trim(options.api_key), visible)) {
    throw UsageError("the API key has to fit in a header: use ASCII letters, digits and punctuation, with no spaces.");
  }
  if (!authorized) lines.push_back(fmt::format("Authorization: Bearer {}", trim(options.api_key)));
  return lines;
}

struct Handle {
  std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)> headers{nullptr, curl_slist_free_all};
  std::array<char, CURL_ERROR_SIZE> error{};
  std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> curl{curl_easy_init(), curl_easy_cleanup};
  std::string content_type;  // with `probe`, what `headers` were made for
  bool probe = false;
  Exchange* exchange = nullptr;
  int redirects = 0;
};

size_t take_body(char* data, size_t /*one*/, size_t size, void* user) {
  Exchange::Result& result = static_cast<Handle*>(user)->exchange->result;
  if (result.body.size() + size > Transport::kMostAnswerBytes) return CURL_WRITEFUNC_ERROR;
  result.body.append(data, size);
  return size;
}

Fault fault_of(CURL* curl, CURLcode code) {
  long sent = 0;
  curl_easy_getinfo(curl, CURLINFO_REQUEST_SIZE, &sent);
  if (code == CURLE_WRITE_ERROR) return Fault::too_large;
  if (sent == 0 || code == CURLE_COULDNT_CONNECT) return Fault::unreached;
  return code == CURLE_OPERATION_TIMEDOUT ? Fault::timed_out : Fault::broken;
}

class CurlTransport : public Transport {
 public:
  explicit CurlTransport(const EndpointOptions& options)
      : origin_(url_origin(options.url)),
        headers_(header_lines(options)),
        proxy_(options.proxy),
        connect_seconds_(options.connect_seconds) {
    if (origin_.empty()) throw UsageError("the server's address must be a URL such as http://localhost:8000/v1.");
    if (!multi_) throw Error("cannot start libcurl");
    // A proxy of the environment would take this machine's name for its own.
    if (!proxy_ && is_loopback(std::string_view(origin_).substr(origin_.find("//") + 2))) proxy_ = "";
    curl_multi_setopt(multi_.get(), CURLMOPT_MAXCONNECTS, kKeptConnections);
    curl_multi_setopt(multi_.get(), CURLMOPT_SOCKETFUNCTION, watch_socket);
    curl_multi_setopt(multi_.get(), CURLMOPT_SOCKETDATA, &poller_);
  }

  ~CurlTransport() override {
    for (Handle& handle : handles_) curl_multi_remove_handle(multi_.get(), handle.curl.get());
  }

  void start(Exchange& exchange) override {
    if (idle_.empty()) idle_.push_back(&make_handle());
    Handle& handle = *idle_.back();
    idle_.pop_back();
    handle.exchange = &exchange;
    handle.redirects = 0;
    exchange.handle = &handle;
    set_headers(handle, exchange);
    CURL* curl = handle.curl.get();
    if (exchange.body) {
      curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(exchange.body->size()));
      // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): the size is set above
      curl_easy_setopt(curl, CURLOPT_POSTFIELDS, exchange.body->data());
    } else {
      curl_easy_setopt(curl, CURLOPT_HTTPGET, 1L);
    }
    curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, milliseconds(exchange.seconds));
    send(handle, exchange.url);
  }

  void cancel(Exchange& exchange) override {
    auto* handle = static_cast<Handle*>(std::exchange(exchange.handle, nullptr));
    if (handle == nullptr) return;
    curl_multi_remove_handle(multi_.get(), handle->curl.get());
    idle_.push_back(handle);
  }

  std::vector<Exchange*> wait(double seconds) override {
    int running = 0;
    curl_multi_socket_action(multi_.get(), CURL_SOCKET_TIMEOUT, 0, &running);
    std::vector<Exchange*> ended;
    collect(ended);
    long due = -1;
    curl_multi_timeout(multi_.get(), &due);
    if (due >= 0) seconds = std::min(seconds, static_cast<double>(due) / 1000);
    for (const Poller::Interest& ready : poller_.wait(ended.empty() ? seconds : 0)) {
      const int kinds = (ready.input ? CURL_CSELECT_IN : 0) | (ready.output ? CURL_CSELECT_OUT : 0);
      curl_multi_socket_action(multi_.get(), ready.socket, kinds, &running);
    }
    collect(ended);
    return ended;
  }

  void wake() override { poller_.wake(); }

 private:
  static int watch_socket(CURL* /*curl*/, curl_socket_t socket, int what, void* user, void* /*own*/) {
    const Poller& poller = *static_cast<Poller*>(user);
    if (what == CURL_POLL_REMOVE) {
      poller.forget(socket);
    } else {
      poller.watch({.socket = socket, .input = (what & CURL_POLL_IN) != 0, .output = (what & CURL_POLL_OUT) != 0});
    }
    return 0;
  }

  Handle& make_handle() {
    Handle& handle = handles_.emplace_back();
    CURL* curl = handle.curl.get();
    if (curl == nullptr) throw Error("cannot start libcurl");
    set_common_options(curl);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT_MS, milliseconds(connect_seconds_));
    curl_easy_setopt(curl, CURLOPT_TCP_KEEPALIVE, 1L);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, take_body);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, &handle);
    curl_easy_setopt(curl, CURLOPT_PRIVATE, &handle);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, handle.error.data());
    if (proxy_) curl_easy_setopt(curl, CURLOPT_PROXY, proxy_->c_str());
    return handle;
  }

  void set_headers(Handle& handle, const Exchange& exchange) const {
    if (handle.headers && handle.content_type == exchange.content_type && handle.probe == exchange.probe) return;
    handle.content_type = exchange.content_type;
    handle.probe = exchange.probe;
    curl_slist* list = nullptr;
    bool typed = false;
    for (const std::string& line : headers_) {
      list = curl_slist_append(list, line.c_str());
      typed = typed || ascii_lower(line).starts_with("content-type:");
    }
    if (!typed) list = curl_slist_append(list, ("Content-Type: " + handle.content_type).c_str());
    if (handle.probe) list = curl_slist_append(list, "X-Headrace-Probe: 1");
    handle.headers.reset(list);
    curl_easy_setopt(handle.curl.get(), CURLOPT_HTTPHEADER, list);
  }

  void send(Handle& handle, const std::string& url) {
    handle.exchange->result = {};
    curl_easy_setopt(handle.curl.get(), CURLOPT_URL, url.c_str());
    if (const CURLMcode code = curl_multi_add_handle(multi_.get(), handle.curl.get()); code != CURLM_OK) {
      throw Error("cannot start a request: {}", curl_multi_strerror(code));
    }
  }

  void collect(std::vector<Exchange*>& ended) {
    int left = 0;
    while (const CURLMsg* message = curl_multi_info_read(multi_.get(), &left)) {
      Handle* handle = nullptr;
      curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &handle);
      read_result(*handle, message->data.result);
      if (follow_redirect(*handle)) continue;
      ended.push_back(handle->exchange);
      cancel(*handle->exchange);
    }
  }

  static void read_result(Handle& handle, CURLcode code) {
    CURL* curl = handle.curl.get();
    Exchange::Result& result = handle.exchange->result;
    if (code != CURLE_OK) {
      result = {.fault = fault_of(curl, code),
                .body = handle.error[0] != 0 ? handle.error.data() : curl_easy_strerror(code)};
      if (code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT_BADFILE) {
        result.body += "; SSL_CERT_FILE or CURL_CA_BUNDLE names the certificates to trust";
      }
      return;
    }
    long status = 0;
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
    result.status = static_cast<int>(status);
    if (status / 100 == 2) return;
    const char* location = nullptr;
    curl_easy_getinfo(curl, CURLINFO_REDIRECT_URL, &location);
    if (location != nullptr) result.location = location;
    if (curl_header* header = nullptr;
        curl_easy_header(curl, "Retry-After", 0, CURLH_HEADER, -1, &header) == CURLHE_OK) {
      const std::chrono::duration<double> now = std::chrono::system_clock::now().time_since_epoch();
      result.retry_after = parse_retry_after(header->value, now.count());
    }
  }

  bool follow_redirect(Handle& handle) {
    const Exchange::Result& result = handle.exchange->result;
    if (result.location.empty() || url_origin(result.location) != origin_ || ++handle.redirects > kMostRedirects) {
      return false;
    }
    curl_multi_remove_handle(multi_.get(), handle.curl.get());
    if (result.status == 303) curl_easy_setopt(handle.curl.get(), CURLOPT_HTTPGET, 1L);
    send(handle, std::string(result.location));
    return true;
  }

  std::string origin_;
  std::vector<std::string> headers_;
  std::optional<std::string> proxy_;
  double connect_seconds_;

  Poller poller_;  // before multi_, which tells it of the sockets that it closes
  std::unique_ptr<CURLM, decltype(&curl_multi_cleanup)> multi_{curl_multi_init(), curl_multi_cleanup};
  std::deque<Handle> handles_;
  std::vector<Handle*> idle_;
};

}  // namespace

std::unique_ptr<Transport> Transport::open(const EndpointOptions& options) {
  static const CURLcode started = curl_global_init(CURL_GLOBAL_DEFAULT);
  if (started != CURLE_OK) throw Error("cannot start libcurl");
  return std::make_unique<CurlTransport>(options);
}

Exchange::Result Transport::perform(Exchange exchange, const std::function<void()>& while_waiting) {
  start(exchange);
  try {
    while (wait(0.1).empty()) {
      if (while_waiting) while_waiting();
    }
  } catch (...) {
    cancel(exchange);
    throw;
  }
  return std::move(exchange.result);
}

std::string endpoint_url(std::string_view url, std::string_view route) {
  const size_t query = std::min(url.find('?'), url.size());
  const char* slash = route.empty() || route.starts_with('/') ? "" : "/";
  return fmt::format("{}{}{}{}", trim(url.substr(0, query), "/"), slash, route, url.substr(query));
}

std::optional<double> parse_retry_after(const std::string& value, double unix_time) {
  if (!value.empty() && value.find_first_not_of("0123456789.") == std::string::npos) {
    return std::min(std::strtod(value.c_str(), nullptr), 1e9);
  }
  const time_t date = curl_getdate(value.c_str(), nullptr);
  return date < 0 ? std::nullopt : std::optional(std::max(0.0, static_cast<double>(date) - unix_time));
}

}  // namespace headrace
