#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace headrace {

struct HttpResponse {
  int status = 0;
  std::map<std::string, std::string, std::less<>> headers;  // by name, in lower case
  std::string failure;                                      // why the exchange broke off; empty if it did not
  std::string refusal;                                      // the start of a body that came with a failing status

  // Empty if absent.
  [[nodiscard]] std::string_view header(std::string_view name) const;
  [[nodiscard]] std::optional<uint64_t> number(std::string_view name) const;
  [[nodiscard]] bool ok() const { return failure.empty() && status / 100 == 2; }
  // Whether asking again may help.
  [[nodiscard]] bool transient() const { return !failure.empty() || status == 408 || status == 429 || status >= 500; }
  // "HTTP 503", or the failure.
  [[nodiscard]] std::string describe() const;
};

// For AWS's signature version 4.
struct S3Signature {
  std::string region;
  std::string key;
  std::string secret;
};

struct HttpRequest {
  std::string url;
  uint64_t offset = 0;  // asks for the bytes from here on; a status of 200 means that all are coming anyway
  // Takes the body of a successful response, piece by piece, and may throw. Without it the request is a HEAD.
  std::function<void(const HttpResponse&, std::string_view)> receive;
  std::string_view stop_at_header;  // a redirect that has this header is returned, not followed

  // Either may throw, to give up. The first gets `url` and each address that it is redirected to. The second is called
  // about once a second or more often.
  std::function<void(const std::string&)> before_asking;
  std::function<void()> while_waiting;

  // These go along with any redirect that is followed. A client that has signed one request must sign all.
  std::string method;  // in place of GET
  std::optional<std::string_view> body;
  std::vector<std::string> headers;
  std::optional<S3Signature> signature;
};

// One request at a time, over a kept connection.
class HttpClient {
 public:
  struct Options {
    std::string token;
    std::string token_url;  // the token goes only to this scheme, host and port, wherever redirects lead
    int stall_seconds = 30;
    std::string certificates;  // a bundle, in place of the system's
  };

  explicit HttpClient(Options options);

  HttpResponse send(const HttpRequest& request);

 private:
  HttpResponse exchange(const std::string& url, const HttpRequest& request);

  Options options_;
  std::shared_ptr<void> curl_;
};

// "https://host:8443", without any password. Empty unless `url` is an HTTP or HTTPS address.
std::string url_origin(const std::string& url);

std::string url_escape(std::string_view text);
std::string url_unescape(std::string_view text);

}  // namespace headrace
