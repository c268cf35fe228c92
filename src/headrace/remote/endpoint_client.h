#pragma once

// Requests to an OpenAI-compatible server, as many at once as it does best with:
//
//   const auto client = EndpointClient::open({.url = "http://localhost:8000/v1"});
//   const EndpointAnswer answer = co_await client->post({.route = "/chat/completions", .body = json});

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <utility>
#include <vector>

#include "headrace/base/error.h"
#include "headrace/base/future.h"

namespace headrace {

struct EndpointOptions {
  std::string url;      // such as http://host:8000/v1
  std::string api_key;  // never part of a message, even if the server quotes it
  std::vector<std::pair<std::string, std::string>> headers;
  std::vector<std::string> secrets;  // in the bodies, to be hidden as the key is
  std::optional<std::string> proxy;  // the environment's if absent

  int concurrency = 0;                   // 0: found while running
  int most_concurrency = 0;              // that may be found; 0: no limit of the caller's
  size_t max_bytes = size_t{256} << 20;  // of bodies in flight; a larger one goes alone
  bool read_metrics = true;

  double connect_seconds = 30;
  double read_seconds = 1800;   // for one attempt
  double retry_seconds = 0;     // of failed attempts, after which a request is not tried again; 0: no limit
  double outage_seconds = 600;  // after which the run stops
};

struct EndpointCall {
  std::string route;  // after the URL, such as "/chat/completions"
  std::string body;
  std::string content_type = "application/json";
  std::stop_token stop;
  bool trial = false;  // unlike the rows, so its size and its time say nothing of theirs
};

struct EndpointAnswer {
  std::string body;  // valid JSON that holds no error
};

// The server will not answer this request. The message starts with "http 400: " or the like.
class Refused : public RowError {
 public:
  Refused(int http_status, const std::string& message) : RowError("{}", message), status(http_status) {}

  int status;  // 0 if there was no answer
};

// The server knows the key, and does not let it do this.
class Forbidden : public UsageError {
 public:
  using UsageError::UsageError;
};

struct EndpointStats {
  int limit = 0;  // of requests in flight, now
  int in_flight = 0;
  int64_t retries = 0;
  int64_t breaker_opens = 0;
  bool input_bound = false;
};

// Safe from any thread.
class EndpointClient {
 public:
  // Sends nothing. Throws UsageError for a URL or a header that cannot be used.
  static std::shared_ptr<EndpointClient> open(const EndpointOptions& options);
  virtual ~EndpointClient() = default;

  // Waits for a place, and through retries and outages. It fails with Refused, with Cancelled, or with an Error that
  // must stop the run. The future goes on in the client's one thread, so move off it before any real work.
  virtual Future<EndpointAnswer> post(EndpointCall call) = 0;

  // Holds the calling thread, which must not be the client's, while the bodies that are queued or in flight are over
  // max_bytes. For use before making a large one. Throws Cancelled.
  virtual void wait_for_room(const std::stop_token& stop) = 0;

  // One GET, in the calling thread, of a route that is as in a call. Nothing if the server has no such route. A server
  // that is busy or starting is waited for as in an outage, and `while_waiting` may throw, to give up. Throws
  // UsageError if the key is refused or the server cannot be reached.
  virtual std::optional<std::string> get(const std::string& route, const std::function<void()>& while_waiting) = 0;

  // How many rows are worth having in hand: enough to fill the window as it grows, and no more than its bytes allow.
  [[nodiscard]] virtual int rows_wanted() const = 0;
  [[nodiscard]] virtual EndpointStats stats() const = 0;
};

}  // namespace headrace
