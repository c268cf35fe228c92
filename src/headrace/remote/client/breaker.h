#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>

namespace headrace {

// Tells an outage from rows that fail. Eight failures in a row raise the suspicion, and a trivial request, the probe,
// settles it. Times are in seconds, and it has no clock of its own.
class Breaker {
 public:
  explicit Breaker(double outage_seconds) : outage_seconds_(outage_seconds) {}

  // Whether only probes are to be sent.
  [[nodiscard]] bool paused() const { return state_ != State::closed; }
  [[nodiscard]] bool open() const { return state_ == State::open; }
  // Whether by that time nothing will have worked for too long. A probe that passes does not count, since a row may
  // bring the server down each time that it comes back.
  [[nodiscard]] bool lost_by(double time) const { return failing_since_ && time - *failing_since_ > outage_seconds_; }
  [[nodiscard]] double next_probe() const { return next_probe_; }

  // A row has its result, good or bad.
  void answered(double now) {
    probe_passed();
    failing_since_.reset();
    last_answer_ = now;
  }

  // While others are still in flight, the server may just be full.
  void failed(double now, int still_in_flight) {
    if (!failing_since_) failing_since_ = now;
    if (++streak_ >= kStreak && still_in_flight == 0) suspect(now);
  }

  // The server cannot be reached, or has been silent since that time.
  void suspect(double since) {
    failing_since_ = std::min(failing_since_.value_or(since), std::max(since, last_answer_));
    state_ = std::max(state_, State::suspect);
  }

  void probe_passed() {
    state_ = State::closed;
    streak_ = 0;
  }

  // If a row was answered meanwhile, the probe was only turned away or kept waiting.
  void probe_failed(double sent, double now) {
    if (last_answer_ <= sent) {
      if (!open()) probe_interval_ = kFirstInterval;
      suspect(now);
      state_ = State::open;
    }
    next_probe_ = now + probe_interval_;
    probe_interval_ = std::min(2 * probe_interval_, kLongestInterval);
  }

 private:
  enum class State : uint8_t { closed, suspect, open };

  static constexpr int kStreak = 8;
  static constexpr double kFirstInterval = 0.1;
  static constexpr double kLongestInterval = 2;

  double outage_seconds_;
  State state_ = State::closed;
  int streak_ = 0;
  std::optional<double> failing_since_;
  double last_answer_ = 0;
  double next_probe_ = 0;
  double probe_interval_ = kFirstInterval;
};

}  // namespace headrace
