#pragma once

// How many requests to keep in flight. It is told what happens, and has no clock, thread or chance of its own.
//
// It climbs: it measures the throughput, tries a wider or a narrower window until the difference is clear, and keeps
// the better. A round trip is the least that this can take, and a short job on a large server lasts only a few. So
// while the first answers keep it waiting, it also widens blindly: a server that is slow to answer is usually large.

#include <cstdint>
#include <optional>

#include "headrace/remote/client/rate_meter.h"

namespace headrace {

// From a server's metrics.
struct ServerLoad {
  double waiting = 0;
  double running = 0;
  double cache_use = 0;    // from 0 to 1
  double preemptions = 0;  // since it started
};

class Window {
 public:
  static constexpr int kMost = 512;
  static constexpr int kMostBlind = 256;

  struct Ticket {
    double sent = 0;
    int64_t serial = 0;
    int64_t meter = 0;
    int index = -1;
  };

  [[nodiscard]] int limit() const { return meter_.limit(); }
  // Whether it may widen with no answer. Until then advance() is to be called every few milliseconds.
  [[nodiscard]] bool blind() const { return phase_ == Phase::blind; }

  // How many requests the server says that it runs at once, if it does. Nothing is done blindly before this call.
  void set_slots(std::optional<int> slots);
  // The most that may be in flight for other reasons.
  void set_ceiling(int ceiling);

  void advance(double now);
  // `in_flight` counts this request.
  Ticket sent(double now, int in_flight);
  void ended(const Ticket& ticket, double now, Ending ending);
  void observe(const ServerLoad& load);
  // An outage is over, and its failures said nothing about the window.
  void recover();

 private:
  enum class Phase : uint8_t { blind, measuring, trying, resting };
  struct Side {
    int64_t due = 0;   // the count of answers at which it may be tried again
    int refusals = 0;  // since its last clear gain
  };

  void enter(Phase phase, int limit);
  void note_failure();
  bool relieve_backlog(double now);
  void start_trial(const RateMeter::Reading& base);
  void judge_trial(const RateMeter::Reading& trial);
  void put_off(bool widening, double rows_lost);
  void rest(int limit);
  Side& side(bool widening) { return widening ? wider_ : narrower_; }
  void cut_to(int limit);

  static constexpr double kSmallStep = 1.25;
  static constexpr double kLargeStep = 4;

  Phase phase_ = Phase::blind;
  RateMeter meter_;
  int64_t meters_ = 0;
  int ceiling_ = kMost;

  // The start.
  bool slots_known_ = false;
  int64_t sent_ = 0;
  int64_t answers_ = 0;
  double first_sent_ = 0;
  double first_latencies_ = 0;  // added up
  int first_answers_ = 0;
  bool opening_ = true;  // every widening so far has paid in full
  bool backlog_possible_ = true;

  // The climb.
  RateMeter::Reading base_;
  int base_limit_ = 1;
  bool widening_ = true;
  double step_ = kLargeStep;
  int wall_ = 0;  // a window that did harm, which steps only close in on; 0 if none
  Side wider_;
  Side narrower_;

  // Signs of pressure.
  int failures_ = 0;  // in a row
  int limit_before_failures_ = 1;
  std::optional<ServerLoad> load_;
};

}  // namespace headrace
