#pragma once

#include <algorithm>
#include <cmath>
#include <list>
#include <random>

#include "headrace/base/system.h"
#include "headrace/remote/client/answers.h"
#include "headrace/remote/client/breaker.h"
#include "headrace/remote/client/load_watch.h"
#include "headrace/remote/client/probe.h"
#include "headrace/remote/client/retries.h"
#include "headrace/remote/client/transport.h"
#include "headrace/remote/client/window.h"

namespace headrace {

struct PendingCall : Exchange {
  EndpointCall call;
  Promise<EndpointAnswer> promise;
  std::optional<std::stop_callback<std::function<void()>>> on_stop;

  std::list<PendingCall>::iterator place;
  Window::Ticket ticket;
  Retries retries;
  std::string failure;  // the last
  double time = 0;      // by the list that it is in: when it was sent, is due, or failed
};

using PendingCalls = std::list<PendingCall>;

// Decides when each call is sent, and what becomes of it. For one thread.
class Dispatcher {
 public:
  Dispatcher(const EndpointOptions& options, Transport& transport);

  void add(PendingCalls calls);
  void drop_cancelled();
  // Sends what may be sent, and returns the seconds after which to call again, if nothing ends first.
  double send();
  void take(Exchange& ended);
  // Fails every call, and every one that comes later.
  void stop(std::exception_ptr failure);

  // The server has answered something, so to find it gone is an outage and not a wrong address.
  void note_reached() { reached_ = true; }

  // Of the bodies of the calls that have ended since it was last asked.
  size_t take_bytes_ended() { return std::exchange(bytes_ended_, 0); }

  [[nodiscard]] bool has_backlog() const { return !ready_.empty(); }
  [[nodiscard]] int rows_wanted() const;
  [[nodiscard]] EndpointStats stats() const;

 private:
  [[nodiscard]] int limit() const {
    return options_.concurrency > 0 ? options_.concurrency : std::min(window_.limit(), most_);
  }
  [[nodiscard]] bool has_room(size_t bytes) const;
  void keep_pace(double now);
  void release_due(double now);
  void land(PendingCall& call, double now, Ending ending);
  void take_call(PendingCall& call, const Verdict& verdict, double now);
  void retry(PendingCall& call, double now);
  void wait_as_told(double seconds, const std::string& answer, double now);
  void take_probe(const Verdict& verdict, double now);
  void note_alive(double since, double now);
  void fail(PendingCalls& list, PendingCall& call, std::exception_ptr failure);

  const EndpointOptions& options_;
  Transport& transport_;
  const std::string origin_;
  const Secrets secrets_;
  const int most_ = options_.most_concurrency > 0 ? options_.most_concurrency : Window::kMost;
  const Stopwatch clock_;
  std::minstd_rand random_{std::random_device()()};

  Window window_;
  Breaker breaker_;
  Probe probe_;
  std::optional<LoadWatch> watch_;

  PendingCalls ready_;
  PendingCalls flying_;
  PendingCalls delayed_;
  PendingCalls spent_;  // out of tries: errors, once the server has shown that it is alive
  size_t bytes_flying_ = 0;
  size_t bytes_ended_ = 0;
  double mean_bytes_ = 0;
  double next_due_ = HUGE_VAL;  // of delayed_
  double held_until_ = 0;       // at the server's wish
  double wait_shown_until_ = 0;

  bool reached_ = false;
  std::exception_ptr failure_;
  EndpointStats stats_;
  double period_end_ = 0;
  int period_answers_ = 0;
  double recent_answers_ = 0;  // in a period
  double last_turn_ = 0;
  double starved_seconds_ = 0;
  double active_seconds_ = 0;
  bool starved_ = false;
};

}  // namespace headrace
