#include "headrace/measure/tune/search.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>

#include "headrace/base/error.h"
#include "headrace/measure/tune/track.h"

namespace headrace {
namespace {

using Kind = TuneAxis::Kind;
using Choice = std::vector<size_t>;  // for each axis: 0, or an option's number from 1

// Gains are logarithms of speeds.
constexpr double kLeastGain = 0.03;  // less is not worth a changed setting
constexpr double kPlainGain = 0.25;  // more than drift explains, so the rival need not be timed again
// An even chance of being under the floor must be paid for with 28% more speed.
constexpr double kRiskPrice = 0.5;
// A run that takes less of the budget than this, as on a small input, is repeated even if the verdict is plain.
constexpr double kCheapShare = 1.0 / 40;
constexpr double kNarrowRange = 0.05;  // either way, of the speed that is reported
constexpr size_t kMostRematches = 4;
constexpr int kStaleAge = 3;  // of a timing, in runs
// Each one that is tried on the held-out rows makes them less of a test.
constexpr size_t kMostFinalists = 4;
constexpr const char* kWithinNoise = "no faster beyond the noise";

class Tuner {
 public:
  Tuner(TuneRunner& runner, const TunePlan& plan, Findings& findings)
      : plan_(plan), findings_(findings), all_(findings.candidates), track_(runner, plan, findings) {}

  Findings::Ending run() {
    if (!track_.prepare()) return Findings::Ending::budget_too_small;
    axes_ = plan_.axes(track_.rows_of(track_.held_out() - 1));
    choices_ = {Choice(axes_.size())};
    all_[kDefaultCandidate].speedup = 1;
    all_[kDefaultCandidate].verdict = fits(kDefaultCandidate) ? TuneVerdict::passed : TuneVerdict::over_memory;
    announce(kDefaultCandidate);
    for (size_t axis = 0; axis < axes_.size(); ++axis) explore(axis);
    step_back();
    return conclude();
  }

 private:
  void explore(size_t axis) {
    const Kind kind = axes_[axis].kind;
    if (!has_what_it_needs(axis, choices_[leader_])) return;
    const bool as_fallback = kind == Kind::safer && leader_ != kDefaultCandidate;
    if (as_fallback && all_[leader_].quality->risk(plan_.floor) < 0.05) return;
    Choice choice = choices_[leader_];
    for (choice[axis] = 1; choice[axis] <= axes_[axis].options.size(); ++choice[axis]) {
      const size_t candidate = challenge(choice, kind == Kind::same_results, as_fallback);
      const TuneCandidate& tried = all_[candidate];
      const bool hopeless =
          tried.verdict == TuneVerdict::rejected && !objection(*tried.quality, plan_.floor, true).empty();
      if (kind == Kind::ladder && hopeless) return;
    }
  }

  // The leader with each lever a step milder: something to fall back on that keeps the other gains.
  void step_back() {
    const Choice boldest = choices_[leader_];
    for (size_t axis = 0; axis < axes_.size(); ++axis) {
      const Kind kind = axes_[axis].kind;
      if (boldest[axis] == 0 || kind == Kind::same_results || kind == Kind::safer) continue;
      Choice choice = boldest;
      choice[axis] = kind == Kind::ladder ? boldest[axis] - 1 : 0;
      for (size_t other = 0; other < axes_.size(); ++other) {
        if (!has_what_it_needs(other, choice)) choice[other] = 0;
      }
      if (std::ranges::find(choices_, choice) == choices_.end()) challenge(choice, false, true);
    }
  }

  [[nodiscard]] TuneSettings settings_of(const Choice& choice) const {
    TuneSettings settings;
    for (size_t axis = 0; axis < axes_.size(); ++axis) {
      if (choice[axis] == 0) continue;
      const TuneSettings& option = axes_[axis].options[choice[axis] - 1];
      settings.insert(settings.end(), option.begin(), option.end());
    }
    return settings;
  }

  [[nodiscard]] bool has_what_it_needs(size_t axis, const Choice& choice) const {
    const std::string& needs = axes_[axis].needs;
    return needs.empty() || std::ranges::count(settings_of(choice), needs, &TuneSettings::value_type::first) > 0;
  }

  size_t challenge(const Choice& choice, bool same_results, bool as_fallback) {
    const size_t candidate = all_.size();
    choices_.push_back(choice);
    rivals_.push_back(leader_);
    TuneCandidate& entry = all_.emplace_back();
    entry.settings = settings_of(choice);
    if (same_results) entry.rows = all_[leader_].rows;
    race(candidate, same_results, as_fallback);
    if (all_[leader_].verdict == TuneVerdict::failed) {
      announce(std::exchange(leader_, kDefaultCandidate));
      for (size_t other = 1; other < candidate; ++other) {
        if (takes_lead(other)) leader_ = other;
      }
    }
    if (takes_lead(candidate)) leader_ = candidate;
    announce(candidate);
    return candidate;
  }

  // Settings that cannot change results are only timed, on the slice that fills the batch best. A fallback need not
  // beat the leader, only the default. Nor need anything be fast while the leader takes too much memory.
  void race(size_t candidate, bool same_results, bool as_fallback) {
    const size_t last = track_.held_out() - 1;
    const bool any_speed = !fits(leader_) || (as_fallback && !fits(kDefaultCandidate));
    const double bar = kLeastGain - (as_fallback ? std::log(*all_[leader_].speedup) : 0);
    std::vector<size_t> slices(same_results ? (any_speed ? 1 : 3) : last + 1, last);
    if (!same_results) std::iota(slices.begin(), slices.end(), 0);
    // With half the budget still to spare, a race goes on until it is decided.
    const bool patient = !any_speed && is_cheap(track_.held_out_seconds()) && track_.now() < plan_.budget / 2;
    if (patient) slices.insert(slices.end(), kMostRematches, last);

    TuneCandidate& entry = all_[candidate];
    TimingPairs pairs;
    for (size_t step = 0; step < slices.size(); ++step) {
      const size_t slice = slices[step];
      const bool more = step + 1 < slices.size();
      const double rival = leader_seconds(slice);
      if (track_.now() + rival + track_.overhead() > search_deadline()) return;
      const double patience = any_speed ? kNoLimit : 1.5 * rival * std::exp(-bar) + 1;
      const std::optional<double> seconds = track_.run(candidate, slice, patience, search_deadline());
      if (!seconds) return;
      entry.quality = track_.quality(candidate, 0, slice);
      entry.reason = objection(*entry.quality, plan_.floor, slice < last);

      const bool stale = track_.age(leader_, slice).value_or(kStaleAge + 1) > (step > 0 ? 1 : kStaleAge);
      const bool close = std::abs(std::log(rival / *seconds)) < kPlainGain;
      if (stale && (close || is_cheap(rival)) && entry.reason.empty())
        track_.run(leader_, slice, kNoLimit, search_deadline());
      pairs.add(leader_seconds(slice), *seconds);
      entry.speedup = *all_[leader_].speedup * std::exp(pairs.gain());

      const double doubt = pairs.standard_error(track_.noise());
      const double margin = patient ? 2 * doubt : doubt;
      const bool slow = more ? pairs.gain() + margin < bar : pairs.gain() < bar + std::max(0.0, doubt - kLeastGain);
      const bool won = patient && slice == last && pairs.gain() - margin > bar;
      if (!entry.reason.empty()) {
        entry.verdict = TuneVerdict::rejected;
      } else if (!fits(candidate) && (fits(leader_) || !more)) {
        entry.verdict = TuneVerdict::over_memory;
      } else if (slow && !any_speed) {
        entry.verdict = TuneVerdict::no_faster;
      } else if (!more || won) {
        entry.verdict = TuneVerdict::passed;
      }
      if (entry.verdict != TuneVerdict::untried) return;
    }
  }

  [[nodiscard]] bool is_cheap(double seconds) const { return seconds < kCheapShare * plan_.budget; }

  // A leader that was only timed has not run every slice.
  [[nodiscard]] double leader_seconds(size_t slice) const {
    if (track_.age(leader_, slice)) return track_.seconds(leader_, slice);
    return track_.seconds(kDefaultCandidate, slice) / *all_[leader_].speedup;
  }

  // Until something fits in memory, the lead goes to whatever comes nearer.
  [[nodiscard]] bool takes_lead(size_t candidate) const {
    constexpr double kSmaller = 0.97;
    const TuneCandidate& entry = all_[candidate];
    if (entry.verdict == TuneVerdict::passed) return !fits(leader_) || merit(candidate) > merit(leader_);
    if (entry.verdict != TuneVerdict::over_memory || fits(leader_)) return false;
    const double size = static_cast<double>(entry.peak_bytes) / static_cast<double>(all_[leader_].peak_bytes);
    return size < kSmaller || (size < 1 / kSmaller && merit(candidate) > merit(leader_) + kPlainGain);
  }

  [[nodiscard]] double merit(size_t candidate) const {
    return std::log(*all_[candidate].speedup) - kRiskPrice * all_[candidate].quality->risk(plan_.floor);
  }

  [[nodiscard]] bool fits(size_t candidate) const {
    return !plan_.max_memory || all_[candidate].peak_bytes <= *plan_.max_memory;
  }

  // Leaves time for two pairs of timings on the held-out rows, and for a second finalist.
  [[nodiscard]] double search_deadline() const {
    const double reserve = track_.held_out_seconds() * (2 + 3 / *all_[leader_].speedup) + 5 * track_.overhead();
    return plan_.budget - std::min(reserve, plan_.budget / 2);
  }

  void rank(std::span<size_t> candidates) const {
    std::ranges::stable_sort(candidates, std::greater(), [&](size_t at) { return merit(at); });
  }

  // A speed from the races carries the errors of all the leaders before it. So with time to spare, the best are timed
  // in turn, and each keeps its quickest run: whatever else a machine does can only slow one down.
  void play_off(std::span<size_t> best) {
    constexpr int kRounds = 4;
    if (best.size() < 2 || !is_cheap(track_.held_out_seconds())) return;
    std::vector<size_t> runners(best.begin(), best.end());
    runners.push_back(kDefaultCandidate);
    std::vector<double> quickest(runners.size(), kNoLimit);
    for (int round = 0; round < kRounds; ++round) {
      for (size_t at = 0; at < runners.size(); ++at) {
        const std::optional<double> seconds =
            track_.run(runners[at], track_.held_out() - 1, kNoLimit, search_deadline());
        if (!seconds) return;
        quickest[at] = std::min(quickest[at], *seconds);
      }
    }
    // The rest keep their speeds relative to those that they raced.
    std::vector<double> corrections(all_.size(), 1);
    for (size_t candidate = 1; candidate < all_.size(); ++candidate) {
      std::optional<double>& speedup = all_[candidate].speedup;
      if (!speedup) continue;
      const size_t at = std::ranges::find(best, candidate) - best.begin();
      corrections[candidate] =
          at < best.size() ? quickest.back() / quickest[at] / *speedup : corrections[rivals_[candidate]];
      *speedup *= corrections[candidate];
    }
    rank(best);
  }

  Findings::Ending conclude() {
    std::vector<size_t> finalists;
    for (size_t at = 1; at < all_.size(); ++at) {
      if (all_[at].verdict == TuneVerdict::passed) finalists.push_back(at);
    }
    rank(finalists);
    play_off(std::span(finalists).first(std::min(finalists.size(), kMostFinalists)));
    std::vector<size_t> fallen;
    for (const size_t finalist : finalists) {
      if (fallen.size() == kMostFinalists) break;
      if (std::ranges::any_of(fallen, [&](size_t other) { return shares_fault(finalist, other); })) continue;
      if (all_[finalist].verdict == TuneVerdict::passed) confirm(finalist);
      const TuneVerdict verdict = all_[finalist].verdict;
      if (verdict == TuneVerdict::passed) return Findings::Ending::budget_too_small;
      announce(finalist);
      if (verdict == TuneVerdict::chosen) {
        findings_.chosen = finalist;
        return Findings::Ending::found;
      }
      if (all_[finalist].reason == kWithinNoise) break;
      fallen.push_back(finalist);
    }
    const auto number = [&](TuneVerdict verdict) { return std::ranges::count(all_, verdict, &TuneCandidate::verdict); };
    const auto unmeasured = number(TuneVerdict::untried) + number(TuneVerdict::refused) + number(TuneVerdict::failed);
    if (number(TuneVerdict::untried) > 0 && unmeasured + 1 == std::ssize(all_))
      return Findings::Ending::budget_too_small;
    if (!fits(kDefaultCandidate)) return Findings::Ending::nothing_fits;
    all_[kDefaultCandidate].verdict = TuneVerdict::chosen;
    findings_.chosen = kDefaultCandidate;
    return Findings::Ending::default_stays;
  }

  // Whether it is no milder in any way than one whose results would not do.
  [[nodiscard]] bool shares_fault(size_t candidate, size_t fallen) const {
    const std::optional<Quality>& quality = all_[fallen].held_out_quality;
    if (!quality || objection(*quality, plan_.floor, false).empty()) return false;
    for (size_t axis = 0; axis < axes_.size(); ++axis) {
      const size_t own = choices_[candidate][axis];
      const size_t other = choices_[fallen][axis];
      const Kind kind = axes_[axis].kind;
      if (kind != Kind::same_results && (kind == Kind::ladder ? own < other : own != other)) return false;
    }
    return true;
  }

  // The order is ABBA, which cancels a steady drift. It stays `passed` if the time is up before the first pair.
  void confirm(size_t finalist) {
    constexpr int kMostPairs = 6;
    const size_t slice = track_.held_out();
    TuneCandidate& entry = all_[finalist];
    const double pair_seconds = track_.held_out_seconds() * (1 + 1 / *entry.speedup) + 2 * track_.overhead();
    const auto run = [&](size_t who) { return track_.run(who, slice, kNoLimit, plan_.budget).has_value(); };
    TimingPairs pairs;
    bool faster = false;
    while (pairs.count() < kMostPairs && (pairs.count() == 0 || track_.now() + pair_seconds < plan_.budget)) {
      const bool default_is_fresh = pairs.count() == 0 && track_.age(kDefaultCandidate, slice);
      const bool ran = pairs.count() % 2 == 1 ? run(finalist) && run(kDefaultCandidate)
                                              : (default_is_fresh || run(kDefaultCandidate)) && run(finalist);
      if (!ran) break;
      pairs.add(track_.seconds(kDefaultCandidate, slice), track_.seconds(finalist, slice));
      const double gain = pairs.gain();
      const double margin = 2 * pairs.standard_error(track_.noise());
      entry.held_out_speedup = {std::exp(gain), std::exp(gain - margin), std::exp(gain + margin), pairs.count()};
      entry.held_out_quality = track_.quality(finalist, slice, slice);
      entry.reason = objection(*entry.held_out_quality, plan_.floor, false);
      if (!fits(finalist)) entry.reason = "over the memory limit";
      faster = gain - margin > kLeastGain;
      const bool settled = faster || gain + margin < kLeastGain || !fits(kDefaultCandidate);
      const bool precise = margin < kNarrowRange || !is_cheap(track_.held_out_seconds());
      if (!entry.reason.empty() || (settled && precise && pairs.count() % 2 == 0)) break;
    }
    if (pairs.count() == 0 || entry.verdict != TuneVerdict::passed) return;
    if (entry.reason.empty() && !faster && fits(kDefaultCandidate)) entry.reason = kWithinNoise;
    entry.verdict = entry.reason.empty() ? TuneVerdict::chosen : TuneVerdict::unconfirmed;
  }

  void announce(size_t candidate) {
    findings_.noise = track_.noise().deviation();
    findings_.seconds = track_.now();
    if (plan_.on_verdict) plan_.on_verdict(findings_, candidate);
  }

  const TunePlan& plan_;
  Findings& findings_;
  std::vector<TuneCandidate>& all_;
  Track track_;
  std::vector<TuneAxis> axes_;
  std::vector<Choice> choices_;                       // of each candidate
  std::vector<size_t> rivals_ = {kDefaultCandidate};  // the leader that each raced
  size_t leader_ = kDefaultCandidate;
};

}  // namespace

Findings tune(TuneRunner& runner, const TunePlan& plan) {
  Findings findings{.candidates = std::vector<TuneCandidate>(1)};
  try {
    findings.ending = Tuner(runner, plan, findings).run();
  } catch (const Cancelled&) {
    findings.ending = Findings::Ending::interrupted;
  }
  findings.seconds = runner.now();
  if (findings.ending == Findings::Ending::budget_too_small) {
    // Timings this short vary most.
    constexpr double kLeastAdvice = 30;
    findings.budget_needed = std::max({findings.budget_needed, 2 * plan.budget, kLeastAdvice});
  }
  return findings;
}

}  // namespace headrace
