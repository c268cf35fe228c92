#include "headrace/remote/client/dispatcher.h"

#include <algorithm>

#include "headrace/base/log.h"
#include "headrace/remote/http.h"

namespace headrace {
namespace {

using Fault = Exchange::Fault;
using Kind = Verdict::Kind;

constexpr double kPeriod = 0.1;
constexpr double kLongWait = 5;

std::string spell_seconds(double seconds) {
  if (seconds >= 7200) return fmt::format("{:.0f} hours", seconds / 3600);
  return seconds >= 120 ? fmt::format("{:.0f} minutes", seconds / 60) : fmt::format("{:.3g} s", seconds);
}

}  // namespace

Dispatcher::Dispatcher(const EndpointOptions& options, Transport& transport)
    : options_(options),
      transport_(transport),
      origin_(url_origin(options.url)),
      secrets_(options),
      breaker_(options.outage_seconds),
      probe_(options.read_seconds) {
  std::string root = endpoint_url(options.url, "");
  if (root.ends_with("/v1")) root.resize(root.size() - 3);
  if (options.concurrency == 0 && options.read_metrics && root.find('?') == std::string::npos) {
    watch_.emplace(root);
  } else {
    window_.set_slots(std::nullopt);
  }
}

void Dispatcher::add(PendingCalls calls) {
  while (!calls.empty()) {
    PendingCall& call = calls.front();
    call.place = calls.begin();
    if (failure_ || call.call.stop.stop_requested()) {
      fail(calls, call, failure_ ? failure_ : std::make_exception_ptr(Cancelled()));
      continue;
    }
    ready_.splice(ready_.end(), calls, call.place);
    if (call.call.trial) continue;
    const auto bytes = static_cast<double>(call.call.body.size() + 1);
    mean_bytes_ = mean_bytes_ == 0 ? bytes : mean_bytes_ + (bytes - mean_bytes_) / 16;
    window_.set_ceiling(static_cast<int>(std::min<double>(options_.max_bytes / mean_bytes_, most_)));
  }
}

void Dispatcher::drop_cancelled() {
  for (PendingCalls* list : {&ready_, &flying_, &delayed_, &spent_}) {
    for (auto next = list->begin(); next != list->end();) {
      PendingCall& call = *next++;
      if (!call.call.stop.stop_requested()) continue;
      if (list == &flying_) land(call, clock_.seconds(), Ending::ignored);
      fail(*list, call, std::make_exception_ptr(Cancelled()));
    }
  }
}

void Dispatcher::stop(std::exception_ptr failure) {
  if (!failure_) failure_ = std::move(failure);
  transport_.cancel(probe_.exchange());
  for (PendingCall& call : flying_) transport_.cancel(call);
  for (PendingCalls* list : {&ready_, &flying_, &delayed_, &spent_}) {
    while (!list->empty()) fail(*list, list->front(), failure_);
  }
}

double Dispatcher::send() {
  const double now = clock_.seconds();
  keep_pace(now);
  starved_ = false;
  if (ready_.empty() && flying_.empty() && delayed_.empty() && spent_.empty()) {
    starved_ = mean_bytes_ > 0;
    return HUGE_VAL;
  }
  if (now < held_until_) return held_until_ - now;
  if ((breaker_.paused() || !spent_.empty()) && now >= breaker_.next_probe()) probe_.start(transport_, now);
  if (breaker_.paused()) return kPeriod;

  release_due(now);
  window_.advance(now);
  while (!ready_.empty() && has_room(ready_.front().call.body.size())) {
    PendingCall& call = ready_.front();
    flying_.splice(flying_.end(), ready_, call.place);
    bytes_flying_ += call.call.body.size();
    call.time = now;
    if (!call.call.trial) call.ticket = window_.sent(now, static_cast<int>(flying_.size()));
    if (!call.failure.empty()) ++stats_.retries;
    transport_.start(call);
  }
  if (watch_) watch_->ask(transport_, now);
  starved_ = ready_.empty() && delayed_.empty() && 2 * std::ssize(flying_) < limit();
  return std::min(window_.blind() ? 0.005 : kPeriod, next_due_ - now);
}

bool Dispatcher::has_room(size_t bytes) const {
  return flying_.empty() || (std::ssize(flying_) < limit() && bytes_flying_ + bytes <= options_.max_bytes);
}

void Dispatcher::keep_pace(double now) {
  const double passed = now - std::exchange(last_turn_, now);
  if (mean_bytes_ > 0) active_seconds_ += passed;
  if (starved_) starved_seconds_ += passed;
  if (now < period_end_) return;
  period_end_ = now + kPeriod;
  recent_answers_ = std::max<double>(std::exchange(period_answers_, 0), 0.9 * recent_answers_);
}

// Ahead of new calls, so that a row's tries do not stretch over the whole job.
void Dispatcher::release_due(double now) {
  if (now < next_due_) return;
  next_due_ = HUGE_VAL;
  for (auto next = delayed_.begin(); next != delayed_.end();) {
    const PendingCall& call = *next++;
    if (call.time <= now) {
      ready_.splice(ready_.begin(), delayed_, call.place);
    } else {
      next_due_ = std::min(next_due_, call.time);
    }
  }
}

void Dispatcher::take(Exchange& ended) {
  const double now = clock_.seconds();
  if (watch_ && watch_->take(ended, window_, now)) return;
  const Verdict verdict = judge(ended.result, secrets_);
  if (ended.result.fault != Fault::unreached) reached_ = true;
  if (verdict.kind == Kind::denied || verdict.kind == Kind::redirected || !reached_) {
    throw Error("{}", explain_stop(verdict, options_));
  }
  const bool was_open = breaker_.open();
  if (&ended == &probe_.exchange()) {
    take_probe(verdict, now);
  } else {
    take_call(static_cast<PendingCall&>(ended), verdict, now);
  }
  if (was_open && !breaker_.open()) {
    log::info("{} answers again.", origin_);
    window_.recover();
  }
}

void Dispatcher::land(PendingCall& call, double now, Ending ending) {
  transport_.cancel(call);
  bytes_flying_ -= call.call.body.size();
  if (!call.call.trial) window_.ended(call.ticket, now, ending);
}

void Dispatcher::take_call(PendingCall& call, const Verdict& verdict, double now) {
  if (verdict.kind == Kind::failed) {
    land(call, now, Ending::failed);
    call.failure = verdict.message;
    return retry(call, now);
  }
  land(call, now, verdict.kind == Kind::answered ? Ending::answered : Ending::ignored);
  ++period_answers_;
  breaker_.answered(now);
  note_alive(call.time, now);
  if (verdict.kind == Kind::refused) {
    return fail(flying_, call, std::make_exception_ptr(Refused(call.result.status, verdict.message)));
  }
  Promise<EndpointAnswer> promise = std::move(call.promise);
  EndpointAnswer answer{.body = secrets_.hide_long(std::move(call.result.body))};
  bytes_ended_ += call.call.body.size();
  if (!call.call.trial) probe_.note_answered(std::move(call.url), std::move(call.call));
  flying_.erase(call.place);
  promise.set_value(std::move(answer));
}

void Dispatcher::retry(PendingCall& call, double now) {
  const Exchange::Result& result = call.result;
  const auto others = static_cast<int>(flying_.size()) - 1;
  breaker_.failed(now, others);
  if (result.fault == Fault::unreached) breaker_.suspect(now);
  if (result.fault == Fault::timed_out) breaker_.suspect(call.time);

  const bool told_to_wait = result.retry_after.value_or(0) > 0;
  const bool crowded_out = result.status == 429 && others > 0;
  const bool own = !told_to_wait && !crowded_out && result.fault != Fault::unreached && !breaker_.open();
  const double jitter = std::uniform_real_distribution<>()(random_);
  const double delay = std::max(call.retries.failed(own, jitter), result.retry_after.value_or(0));
  if (own) call.retries.took(now - call.time, options_.retry_seconds);
  if (call.retries.spent()) {
    call.time = now;
    spent_.splice(spent_.end(), flying_, call.place);
  } else {
    call.time = now + delay;
    next_due_ = std::min(next_due_, call.time);
    delayed_.splice(delayed_.end(), flying_, call.place);
  }
  if (breaker_.paused() || call.retries.spent()) probe_.aim_at(call.url, call.call);
  if (told_to_wait) wait_as_told(result.retry_after.value_or(0), call.failure, now);
}

// A short wait from a server that is busy with our other requests is meant only for the one that it turned away.
void Dispatcher::wait_as_told(double seconds, const std::string& answer, double now) {
  if (breaker_.lost_by(now + seconds)) {
    throw Error("{} asks for a wait of {} (Retry-After: {:.0f}), and a run waits {} at most. It said: {}", origin_,
                spell_seconds(seconds), seconds, spell_seconds(options_.outage_seconds), answer);
  }
  if (flying_.empty() || seconds > kLongWait) held_until_ = std::max(held_until_, now + seconds);
  if (now < wait_shown_until_) return;
  wait_shown_until_ = now + std::max(seconds, 30.0);
  log::info("Waiting {}, as {} asks ({}).", spell_seconds(seconds), origin_, answer);
}

void Dispatcher::take_probe(const Verdict& verdict, double now) {
  if (!probe_.settles(verdict)) return;
  if (verdict.kind != Kind::failed) {
    breaker_.probe_passed();
    return note_alive(probe_.sent(), now);
  }
  const bool was_open = breaker_.open();
  breaker_.probe_failed(probe_.sent(), now);
  if (!breaker_.open()) return;
  if (breaker_.lost_by(now)) {
    throw Error("{} has not worked for {} ({}). The remaining rows are still to be done.", origin_,
                spell_seconds(options_.outage_seconds), verdict.message);
  }
  if (!was_open) {
    ++stats_.breaker_opens;
    log::warn("{} is not working ({}). Pausing until it is, for {} at most.", origin_, verdict.message,
              spell_seconds(options_.outage_seconds));
  }
  ready_.splice(ready_.begin(), spent_);
  for (PendingCalls* list : {&ready_, &flying_, &delayed_}) {
    for (PendingCall& call : *list) call.retries = {};
  }
  if (const double wait = probe_.exchange().result.retry_after.value_or(0); wait > 0)
    wait_as_told(wait, verdict.message, now);
}

// The server has answered what was sent at `since`, so a call that ran out of tries before then has itself to blame.
void Dispatcher::note_alive(double since, double now) {
  while (!spent_.empty() && spent_.front().time <= since) {
    PendingCall& call = spent_.front();
    breaker_.answered(now);
    const std::string message = fmt::format("{} ({} tries)", call.failure, call.retries.tries());
    fail(spent_, call, std::make_exception_ptr(Refused(call.result.status, message)));
  }
}

void Dispatcher::fail(PendingCalls& list, PendingCall& call, std::exception_ptr failure) {
  Promise<EndpointAnswer> promise = std::move(call.promise);
  bytes_ended_ += call.call.body.size();
  list.erase(call.place);
  promise.set_error(std::move(failure));
}

// Beyond the window's next step, enough to keep a fast server busy while the sink writes a part.
int Dispatcher::rows_wanted() const {
  if (mean_bytes_ == 0) return 8;
  const double window = options_.concurrency == 0 && window_.blind() ? Window::kMostBlind : 2 * limit();
  const double waiting = breaker_.paused() ? 0 : std::min<double>(delayed_.size(), 64 + limit());
  const double by_rows = window + 8 + waiting + std::min(recent_answers_, 2048.0);
  return static_cast<int>(std::min(by_rows, 1.25 * options_.max_bytes / mean_bytes_ + 2));
}

EndpointStats Dispatcher::stats() const {
  EndpointStats stats = stats_;
  stats.limit = limit();
  stats.in_flight = static_cast<int>(flying_.size());
  stats.input_bound = 2 * starved_seconds_ > active_seconds_;
  return stats;
}

}  // namespace headrace
