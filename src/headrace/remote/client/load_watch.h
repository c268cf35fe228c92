#pragma once

#include <algorithm>
#include <cmath>
#include <string>

#include "headrace/remote/client/answers.h"
#include "headrace/remote/client/transport.h"
#include "headrace/remote/client/window.h"

namespace headrace {

// Tells a window what the server says of itself: its slots once, and then its load for as long as it has metrics.
class LoadWatch {
 public:
  // `root` is the URL without /v1.
  explicit LoadWatch(const std::string& root)
      : props_{.url = root + "/props", .seconds = 1}, metrics_{.url = root + "/metrics", .seconds = 10} {}

  void ask(Transport& transport, double now) {
    if (!std::exchange(started_, true)) transport.start(props_);
    if (now < next_) return;
    next_ = HUGE_VAL;
    transport.start(metrics_);
  }

  // Returns whether the exchange was one of its own.
  bool take(const Exchange& exchange, Window& window, double now) {
    const Exchange::Result& result = exchange.result;
    if (&exchange == &props_) window.set_slots(parse_slots(result.body));
    if (&exchange != &metrics_) return &exchange == &props_;
    const std::optional<ServerLoad> load = parse_metrics(result.body);
    if (load) window.observe(*load);
    had_metrics_ = had_metrics_ || load;
    if (had_metrics_) {
      next_ = now + 1;
    } else if (++misses_ < 3) {  // it may be starting, or report nothing before its first batch
      next_ = now + 10;
    }
    return true;
  }

 private:
  Exchange props_;
  Exchange metrics_;
  bool started_ = false;
  bool had_metrics_ = false;
  int misses_ = 0;
  double next_ = 0;
};

}  // namespace headrace
