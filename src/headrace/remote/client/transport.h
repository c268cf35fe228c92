#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "headrace/remote/endpoint_client.h"

namespace headrace {

// One request, and what came of it. It must stay where it is until it has ended or been cancelled.
struct Exchange {
  enum class Fault : uint8_t { none, unreached, broken, timed_out, too_large };
  struct Result {
    Fault fault = Fault::none;
    int status = 0;
    std::string body;                   // with a fault, what it was
    std::string location;               // of a redirect that was not followed
    std::optional<double> retry_after;  // in seconds
  };

  std::string url;
  std::optional<std::string_view> body;  // a GET without one
  std::string_view content_type = "application/json";
  bool probe = false;  // says so in a header, for the server's log
  double seconds = 30;

  Result result;
  void* handle = nullptr;  // the transport's own, while it is under way
};

// Many exchanges at once over kept connections, all in one thread. Redirects are followed only within the origin, so
// the key and the user's headers go nowhere else.
class Transport {
 public:
  static constexpr size_t kMostAnswerBytes = size_t{64} << 20;

  // Throws UsageError for a URL or a header that cannot be used.
  static std::unique_ptr<Transport> open(const EndpointOptions& options);
  virtual ~Transport() = default;

  virtual void start(Exchange& exchange) = 0;
  // Does nothing unless it is under way.
  virtual void cancel(Exchange& exchange) = 0;
  // Those that have ended. It may return early with none.
  virtual std::vector<Exchange*> wait(double seconds) = 0;
  // Ends the wait that is under way, or else the next. Safe from any thread.
  virtual void wake() = 0;

  // For a transport that has nothing else under way. `while_waiting` may throw, to give up.
  Exchange::Result perform(Exchange exchange, const std::function<void()>& while_waiting = {});
};

// The URL of a route. A query stays at the end.
std::string endpoint_url(std::string_view url, std::string_view route);

// Retry-After's value, in seconds or as a date, as seconds from `unix_time`.
std::optional<double> parse_retry_after(const std::string& value, double unix_time);

}  // namespace headrace
