#include "headrace/remote/client/window.h"

#include <algorithm>
#include <cmath>

namespace headrace {
namespace {

constexpr double kBlindAfter = 0.06;      // a server that answers sooner is ramped up by round trips in no time
constexpr double kBlindDoubling = 0.015;  // seconds
constexpr int kFewSlots = 64;
constexpr int kFirstRequests = 4;  // which found the server idle
constexpr int kFailuresOfPressure = 3;
constexpr double kLeastGain = 0.07;  // that a wider window must bring, as a power of its growth: 5% for a doubling

bool crowded(const ServerLoad& load) { return load.waiting > std::max(16.0, load.running / 4); }

// Of the logarithm of the ratio of two rates. A few samples that agree may do so by chance, hence the prior.
double uncertainty(const RateMeter::Reading& a, const RateMeter::Reading& b) {
  constexpr double kPriorSquares = 2 * 0.3 * 0.3;
  const double variance = (a.variance * a.count + b.variance * b.count + kPriorSquares) / (a.count + b.count);
  return std::sqrt(variance * (1.0 / a.count + 1.0 / b.count));
}

}  // namespace

void Window::set_slots(std::optional<int> slots) {
  slots_known_ = true;
  // Few slots are soon filled. They are also the mark of a CPU, which may be many times slower with them all in use.
  if (blind() && slots && *slots <= kFewSlots) phase_ = Phase::measuring;
}

void Window::set_ceiling(int ceiling) {
  ceiling_ = std::clamp(ceiling, 1, kMost);
  // With some slack, or a ceiling that wavers would keep every measurement from ending.
  if (4 * limit() > 5 * ceiling_) enter(blind() ? Phase::blind : Phase::measuring, ceiling_);
}

void Window::advance(double now) {
  if (!blind() || !slots_known_ || sent_ == 0 || now < first_sent_ + kBlindAfter) return;
  const double doublings = std::min(1 + (now - first_sent_ - kBlindAfter) / kBlindDoubling, 10.0);
  const int most = std::min(kMostBlind, ceiling_);
  const int wanted = std::min(1 << static_cast<int>(doublings), most);
  if (wanted > limit()) enter(Phase::blind, wanted);
  if (wanted < most) return;
  phase_ = Phase::measuring;
  opening_ = false;
  step_ = kSmallStep;
  side(false).due = 4 * int64_t{most};
}

Window::Ticket Window::sent(double now, int in_flight) {
  if (sent_ == 0) first_sent_ = now;
  const int index = phase_ == Phase::resting ? -1 : meter_.sent(now, in_flight);
  return {.sent = now, .serial = sent_++, .meter = meters_, .index = index};
}

void Window::ended(const Ticket& ticket, double now, Ending ending) {
  const bool timed = ticket.meter == meters_ && ticket.index >= 0;
  if (timed) meter_.ended(ticket.index, now, ending);
  if (meter_.cluttered()) enter(phase_, limit());
  if (ending == Ending::failed) note_failure();
  if (ending == Ending::answered) {
    failures_ = 0;
    ++answers_;
    if (ticket.serial < kFirstRequests) {
      first_latencies_ += now - ticket.sent;
      ++first_answers_;
    }
    // Among many requests a few are quick by chance.
    if (blind() && answers_ * 16 > limit()) phase_ = Phase::measuring;
    if (relieve_backlog(now)) return;
    if (phase_ == Phase::resting && answers_ >= std::min(wider_.due, narrower_.due)) {
      widening_ = wider_.due <= narrower_.due;
      enter(Phase::measuring, limit());
    }
  }
  if (!timed || (phase_ != Phase::measuring && phase_ != Phase::trying)) return;
  const std::optional<RateMeter::Reading> reading = meter_.read(now);
  if (!reading) return;
  if (phase_ == Phase::trying) {
    judge_trial(*reading);
  } else if (opening_ || reading->count >= meter_.enough() / 2) {
    start_trial(*reading);
  }
}

void Window::observe(const ServerLoad& load) {
  const std::optional<ServerLoad> before = load_;
  load_ = load;
  if (!before) return;
  if (load.cache_use > 0.9 && load.preemptions > before->preemptions) {
    // What is running is what fits, and these will grow.
    cut_to(static_cast<int>(std::clamp(0.9 * load.running, limit() / 2.0, 0.9 * limit())));
  } else if (crowded(load) && crowded(*before) && limit() > load.running + 16) {
    // By halves, since the queue is slow to show a cut.
    cut_to(static_cast<int>(std::max(limit() - load.waiting / 2, load.running + 16)));
  }
}

void Window::recover() {
  failures_ = 0;
  wider_ = narrower_ = {};
  wall_ = 0;
  widening_ = true;
  opening_ = answers_ == 0;
  step_ = opening_ ? kLargeStep : kSmallStep;
  enter(Phase::measuring, std::min(std::max(limit(), limit_before_failures_), ceiling_));
}

void Window::enter(Phase phase, int limit) {
  phase_ = phase;
  meter_ = RateMeter(limit);
  ++meters_;
}

// Failures by chance seldom come in a row. A full server turns away each request that replaces one that it turned away,
// so these steps end at just what it takes.
void Window::note_failure() {
  if (++failures_ == 1) limit_before_failures_ = limit();
  if (failures_ < kFailuresOfPressure || limit() == 1) return;
  const int refusals = wider_.refusals;
  cut_to(limit() - 1);
  if (failures_ > kFailuresOfPressure) wider_.refusals = refusals;  // a run of them counts once
}

void Window::cut_to(int limit) {
  rest(limit);
  put_off(true, 0);
  narrower_.due = std::max(narrower_.due, wider_.due);
}

// After a blind start on a small server, measuring would take the whole backlog's time, and add as much again to it.
bool Window::relieve_backlog(double now) {
  if (!backlog_possible_ || first_answers_ < kFirstRequests) return false;
  const double idle_latency = first_latencies_ / kFirstRequests;
  const double round_trips = (now - first_sent_) / idle_latency;
  if (round_trips < 3) return false;
  backlog_possible_ = false;
  const double served_at_once = static_cast<double>(answers_) / round_trips;
  if (phase_ == Phase::trying || served_at_once * 8 > limit()) return false;
  opening_ = widening_ = false;
  step_ = 2;
  enter(Phase::measuring, static_cast<int>(std::ceil(2 * served_at_once)));
  return true;
}

void Window::start_trial(const RateMeter::Reading& base) {
  base_ = base;
  base_limit_ = limit();
  backlog_possible_ = false;
  // A small step would be lost in the noise of requests that differ much.
  const double noise = std::sqrt(2 * base.variance / meter_.enough());
  double step = std::max(step_, widening_ ? std::min(std::exp(3 * noise), 2.0) : 1);
  if (wall_ > 0) step = std::min(step, std::exp(std::abs(std::log(static_cast<double>(wall_) / limit())) / 2));
  step = std::max(step, kSmallStep);
  const int wider = std::min(static_cast<int>(std::ceil(limit() * step)), ceiling_);
  const int narrower = std::max(static_cast<int>(limit() / step), 1);
  const bool possible = widening_ ? wider > limit() && !(load_ && crowded(*load_)) : narrower < limit();
  const int next = widening_ ? wider : narrower;
  if (possible && next != wall_) return enter(Phase::trying, next);
  put_off(widening_, 0);
  rest(limit());
}

void Window::judge_trial(const RateMeter::Reading& trial) {
  const double growth = std::log(static_cast<double>(limit()) / base_limit_);
  const double gain = std::log(trial.rate / base_.rate);
  const double margin = gain - kLeastGain * growth;
  const double doubt = 2 * uncertainty(base_, trial);
  const bool clear = std::abs(margin) > doubt;
  const bool in_full = widening_ && gain > 0.6 * growth - (opening_ ? doubt / 2 : 0);
  // At the start a wider window has the benefit of the doubt.
  const bool hopeful = opening_ && (clear ? margin > 0 : in_full || trial.count >= 2 * limit());
  // A window that is too narrow loses in proportion, so to have lost clearly less than that is to pass.
  const bool no_loss = !widening_ && margin > 0 && gain - growth > 2 * doubt;
  if (!clear && !hopeful && !no_loss && trial.count < meter_.enough()) return;

  if (margin > 0 || hopeful) {
    if (gain > doubt) side(widening_).refusals = 0;
    if (widening_ && !in_full && clear && growth > 1) {  // the knee lies between the two
      opening_ = widening_ = false;
      wall_ = 0;
      step_ = std::exp(growth - gain) / kSmallStep;
    } else {
      step_ = std::min(std::exp(2 * std::abs(growth)), gain > doubt || opening_ ? kLargeStep : 2);
    }
    return start_trial(trial);
  }

  opening_ = false;
  const bool harmful = gain < -doubt;
  if (widening_ && harmful) side(false).due = 0;
  if (harmful && std::abs(growth) > 0.6 && std::abs(limit() - base_limit_) > 1) {
    wall_ = limit();
    enter(Phase::measuring, base_limit_);
    return;
  }
  put_off(widening_, harmful ? (trial.count + limit()) * std::expm1(-gain) : 0);
  rest(base_limit_);
}

// For long enough that trials which fail cost a few percent.
void Window::put_off(bool widening, double rows_lost) {
  const int round_trips = 2 << std::min(side(widening).refusals++, 4);
  side(widening).due = answers_ + (limit() + 4) * round_trips + static_cast<int>(std::min(40 * rows_lost, 4000.0));
}

void Window::rest(int limit) {
  opening_ = backlog_possible_ = false;
  wall_ = 0;
  step_ = kSmallStep;
  enter(Phase::resting, std::clamp(limit, 1, ceiling_));
}

}  // namespace headrace
