#pragma once

#include <algorithm>

namespace headrace {

// One request's failures.
class Retries {
 public:
  static constexpr int kTries = 5;

  // Returns the seconds to wait, for a `jitter` from 0 to 1. Only failures that may be the request's `own` use a try.
  double failed(bool own, double jitter) {
    constexpr double kFirstDelay = 0.25;
    constexpr int kMostDoublings = 5;
    if (own) ++tries_;
    return kFirstDelay * (1 << std::min(failures_++, kMostDoublings)) * (1 + jitter) / 2;
  }

  // Counts a failed attempt's time against a budget, if that is above 0.
  void took(double seconds, double budget) {
    seconds_ += seconds;
    out_of_time_ = budget > 0 && seconds_ >= budget;
  }

  [[nodiscard]] int tries() const { return tries_; }
  [[nodiscard]] bool spent() const { return tries_ >= kTries || out_of_time_; }

 private:
  int tries_ = 0;
  int failures_ = 0;
  double seconds_ = 0;
  bool out_of_time_ = false;
};

}  // namespace headrace
