#include "headrace/remote/http.h"

#include <curl/curl.h>

#include <charconv>
#include <exception>
#include <filesystem>
#include <utility>

#include "headrace/base/ascii.h"
#include "headrace/base/error.h"
#include "headrace/base/system.h"
#include "headrace/remote/curl_options.h"

namespace headrace {
namespace {

constexpr int kMostRedirects = 10;
constexpr long kConnectSeconds = 15;
constexpr size_t kMostRefusalBytes = 4096;

using CurlString = std::unique_ptr<char, decltype(&curl_free)>;

struct Transfer {
  const HttpRequest* request;
  HttpResponse response;
  std::exception_ptr error;  // an exception must not unwind through libcurl
};

size_t take_header(char* data, size_t /*one*/, size_t size, void* user) {
  HttpResponse& response = static_cast<Transfer*>(user)->response;
  const std::string_view line(data, size);
  if (line.starts_with("HTTP/")) {
    response = {};
    std::from_chars(data + line.find(' ') + 1, data + size, response.status);
  } else if (const size_t colon = line.find(':'); colon != std::string_view::npos) {
    response.headers[ascii_lower(line.substr(0, colon))] = trim(line.substr(colon + 1));
  }
  return size;
}

size_t take_body(char* data, size_t /*one*/, size_t size, void* user) {
  Transfer& transfer = *static_cast<Transfer*>(user);
  try {
    if (transfer.response.ok()) {
      transfer.request->receive(transfer.response, {data, size});
    } else if (transfer.response.refusal.size() < kMostRefusalBytes) {
      transfer.response.refusal.append(data, size);
    }
    return size;
  } catch (...) {
    transfer.error = std::current_exception();
    return CURL_WRITEFUNC_ERROR;
  }
}

int note_progress(void* user, curl_off_t /*size*/, curl_off_t /*got*/, curl_off_t /*to_send*/, curl_off_t /*sent*/) {
  Transfer& transfer = *static_cast<Transfer*>(user);
  try {
    transfer.request->while_waiting();
    return 0;
  } catch (...) {
    transfer.error = std::current_exception();
    return 1;
  }
}

// libcurl's own default is a file of the environment that it was built in, so that is only the last resort.
std::optional<std::string> certificate_bundle() {
  for (const char* variable : {"CURL_CA_BUNDLE", "SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"}) {
    if (auto path = environment(variable)) return path;
  }
  for (const char* path : {"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt",
                           "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"}) {
    std::error_code unreadable;
    if (std::filesystem::exists(path, unreadable)) return path;
  }
  return std::nullopt;
}

}  // namespace

void set_common_options(void* curl) {
  curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
  curl_easy_setopt(curl, CURLOPT_USERAGENT, HEADRACE_USER_AGENT);
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  if (const auto bundle = certificate_bundle()) curl_easy_setopt(curl, CURLOPT_CAINFO, bundle->c_str());
  if (const auto folder = environment("SSL_CERT_DIR")) curl_easy_setopt(curl, CURLOPT_CAPATH, folder->c_str());
}

std::string_view HttpResponse::header(std::string_view name) const {
  const auto found = headers.find(name);
  return found == headers.end() ? std::string_view() : found->second;
}

std::optional<uint64_t> HttpResponse::number(std::string_view name) const {
  const std::string_view text = header(name);
  uint64_t value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  return error == std::errc() && end == text.end() ? std::optional(value) : std::nullopt;
}

std::string HttpResponse::describe() const { return failure.empty() ? fmt::format("HTTP {}", status) : failure; }

HttpClient::HttpClient(Options options) : options_(std::move(options)), curl_(curl_easy_init(), curl_easy_cleanup) {
  CURL* curl = curl_.get();
  if (curl == nullptr) throw Error("cannot start libcurl");
  set_common_options(curl);
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, kConnectSeconds);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, long{options_.stall_seconds});
  curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, take_header);
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, take_body);
  curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, note_progress);
  if (!options_.certificates.empty()) curl_easy_setopt(curl, CURLOPT_CAINFO, options_.certificates.c_str());
}

HttpResponse HttpClient::send(const HttpRequest& request) {
  std::string url = request.url;
  for (int redirects = 0; redirects <= kMostRedirects; ++redirects) {
    if (request.before_asking) request.before_asking(url);
    HttpResponse response = exchange(url, request);
    const char* next = nullptr;
    curl_easy_getinfo(curl_.get(), CURLINFO_REDIRECT_URL, &next);
    if (next == nullptr || !response.failure.empty() || response.headers.contains(request.stop_at_header)) {
      return response;
    }
    url = next;
  }
  return {.failure = "too many redirects"};
}

HttpResponse HttpClient::exchange(const std::string& url, const HttpRequest& request) {
  std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)> headers(nullptr, curl_slist_free_all);
  const auto add_header = [&](const std::string& line) {
    headers.reset(curl_slist_append(headers.release(), line.c_str()));
  };
  // A proxy may change this header, which would break a signature.
  if (!request.signature) add_header("Accept-Encoding: identity");
  for (const std::string& line : request.headers) add_header(line);
  if (request.offset > 0) add_header(fmt::format("Range: bytes={}-", request.offset));
  if (!options_.token.empty() && url_origin(url) == url_origin(options_.token_url)) {
    add_header("Authorization: Bearer " + options_.token);
  }

  Transfer transfer{.request = &request};
  CURL* curl = curl_.get();
  curl_easy_setopt(curl, CURLOPT_URL, url.c_str());
  curl_easy_setopt(curl, request.receive ? CURLOPT_HTTPGET : CURLOPT_NOBODY, 1L);
  curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, request.method.empty() ? nullptr : request.method.c_str());
  if (request.body) {
    curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(request.body->size()));
    curl_easy_setopt(curl, CURLOPT_POSTFIELDS, request.body->empty() ? "" : request.body->begin());
  } else if (request.signature) {
    curl_easy_setopt(curl, CURLOPT_POSTFIELDS, nullptr);  // or the last body's hash would be signed
    curl_easy_setopt(curl, CURLOPT_HTTPGET, 1L);
    if (!request.receive) curl_easy_setopt(curl, CURLOPT_NOBODY, 1L);
  }
  if (const std::optional<S3Signature>& signature = request.signature) {
    curl_easy_setopt(curl, CURLOPT_AWS_SIGV4, fmt::format("aws:amz:{}:s3", signature->region).c_str());
    curl_easy_setopt(curl, CURLOPT_USERNAME, signature->key.c_str());
    curl_easy_setopt(curl, CURLOPT_PASSWORD, signature->secret.c_str());
  }
  curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers.get());
  curl_easy_setopt(curl, CURLOPT_HEADERDATA, &transfer);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &transfer);
  curl_easy_setopt(curl, CURLOPT_XFERINFODATA, &transfer);
  curl_easy_setopt(curl, CURLOPT_NOPROGRESS, request.while_waiting ? 0L : 1L);
  const CURLcode code = curl_easy_perform(curl);
  if (transfer.error) std::rethrow_exception(transfer.error);

  if (code != CURLE_OK) transfer.response.failure = curl_easy_strerror(code);
  if (code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT_BADFILE) {
    transfer.response.failure += "; SSL_CERT_FILE or CURL_CA_BUNDLE names the certificates to trust";
  }
  return std::move(transfer.response);
}

std::string url_origin(const std::string& url) {
  const std::unique_ptr<CURLU, decltype(&curl_url_cleanup)> parsed(curl_url(), curl_url_cleanup);
  if (curl_url_set(parsed.get(), CURLUPART_URL, url.c_str(), 0) != CURLUE_OK) return "";
  const auto part = [&](CURLUPart which) {
    char* text = nullptr;
    curl_url_get(parsed.get(), which, &text, CURLU_NO_DEFAULT_PORT);
    const CurlString owned(text, curl_free);
    return owned ? ascii_lower(owned.get()) : "";
  };
  const std::string scheme = part(CURLUPART_SCHEME);
  if (scheme != "http" && scheme != "https") return "";
  const std::string port = part(CURLUPART_PORT);
  return scheme + "://" + part(CURLUPART_HOST) + (port.empty() ? "" : ":" + port);
}

std::string url_escape(std::string_view text) {
  const std::string whole(text);
  return CurlString(curl_easy_escape(nullptr, whole.c_str(), static_cast<int>(whole.size())), curl_free).get();
}

std::string url_unescape(std::string_view text) {
  const std::string whole(text);
  int size = 0;
  const CurlString bytes(curl_easy_unescape(nullptr, whole.c_str(), static_cast<int>(whole.size()), &size), curl_free);
  if (!bytes) throw std::bad_alloc();
  return {bytes.get(), static_cast<size_t>(size)};
}

}  // namespace headrace
