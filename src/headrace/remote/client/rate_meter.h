#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <optional>
#include <vector>

namespace headrace {

enum class Ending : uint8_t { answered, failed, ignored };  // the last says nothing of the server's speed

// The throughput at one window. It is the requests in flight over the time that they take (Little's law), which is
// known after one round trip, and is not upset by answers that come in bursts.
class RateMeter {
 public:
  struct Reading {
    double rate = 0;  // of good answers
    double latency = 0;
    double variance = 0;  // of the latency, over its square
    int count = 0;
  };

  explicit RateMeter(int limit = 1) : limit_(limit) {}

  [[nodiscard]] int limit() const { return limit_; }
  // The requests that it takes to know a rate as well as is worth while.
  [[nodiscard]] int enough() const { return std::max(kEnough, limit_); }

  // Returns the request's index, or -1 if it is not timed: one that found the window far from full says nothing of it.
  int sent(double now, int in_flight) {
    if (4 * in_flight < 3 * limit_ || std::ssize(samples_) - ignored_ >= enough()) return -1;
    samples_.push_back({.sent = now, .in_flight = in_flight});
    return static_cast<int>(samples_.size()) - 1;
  }

  void ended(int index, double now, Ending ending) {
    samples_[index].ended = now;
    samples_[index].ending = ending;
    if (ending == Ending::ignored) ++ignored_;
  }

  [[nodiscard]] bool cluttered() const { return ignored_ > 4 * enough(); }

  // Over the first requests, up to where nearly all have ended. To take just those that have would favour the quick.
  [[nodiscard]] std::optional<Reading> read(double now) const {
    std::optional<Reading> reading;
    double in_flight = 0, seconds = 0, squares = 0;
    int count = 0, good = 0, open = 0;
    for (const Sample& sample : samples_) {
      if (sample.ending == Ending::ignored) continue;
      const double took = std::max((sample.ending ? sample.ended : now) - sample.sent, 1e-6);
      ++count;
      in_flight += sample.in_flight;
      seconds += took;
      squares += took * took;
      if (!sample.ending) ++open;
      if (sample.ending != Ending::failed) ++good;
      if (open * 8 > count || count < (limit_ + 3) / 4) continue;
      reading = {.rate = in_flight / seconds * (good + 0.5) / (count + 0.5),
                 .latency = seconds / count,
                 .variance = squares * count / (seconds * seconds) - 1,
                 .count = count};
    }
    return reading;
  }

 private:
  static constexpr int kEnough = 48;

  struct Sample {
    double sent = 0;
    double ended = 0;
    int in_flight = 0;
    std::optional<Ending> ending;
  };

  int limit_;
  std::vector<Sample> samples_;
  int ignored_ = 0;
};

}  // namespace headrace
