#include "headrace/measure/tune/track.h"

#include <algorithm>
#include <span>

#include "headrace/base/error.h"
#include "headrace/measure/statistics.h"

namespace headrace {
namespace {

using Ending = Measurement::Ending;

// The budget is this many times what the default takes on either half of the rows, plus what the most exact setting
// takes on both.
constexpr double kHalves = 10;
constexpr double kProbeShare = 1.0 / 50;

void check_ran(const Measurement& measured) {
  if (measured.ending == Ending::refused) throw UsageError("{}", measured.failure);
  if (measured.ending != Ending::failed) return;
  throw Error("the default settings failed, so there is nothing to compare with: {}", measured.failure);
}

// The first is for dropping losers cheaply, and fills the batch if there are rows enough.
std::vector<RowRange> cut_slices(size_t search, size_t held_out, size_t batch) {
  const size_t sevenths = search / 7;
  const size_t third = search / 3;
  if (sevenths < batch) return {{0, third}, {third, search - third}, {search, held_out}};
  return {{0, sevenths}, {sevenths, 2 * sevenths}, {3 * sevenths, search - 3 * sevenths}, {search, held_out}};
}

}  // namespace

Track::Track(TuneRunner& runner, const TunePlan& plan, Findings& findings)
    : runner_(runner),
      plan_(plan),
      findings_(findings),
      references_(plan.references),
      default_is_reference_(plan.references.empty() && plan.exact.empty()) {
  references_.resize(plan.rows);
}

bool Track::prepare() {
  if (!share_out_rows() || !make_references()) return false;
  double total = 0;
  for (size_t slice = 0; slice < held_out(); ++slice) {
    const std::optional<double> taken = run(kDefaultCandidate, slice, kNoLimit, plan_.budget);
    if (!taken) return false;
    total += *taken;
  }
  held_out_seconds_ = total * static_cast<double>(findings_.held_out_rows) / static_cast<double>(findings_.search_rows);
  findings_.candidates[kDefaultCandidate].quality = quality(kDefaultCandidate, 0, held_out() - 1);
  check_default();
  return true;
}

// A row costs less in a fuller batch, so the probe grows for as long as that is cheap.
bool Track::share_out_rows() {
  const size_t most = (plan_.rows + 1) / 2;
  size_t probed = 2;
  Measurement probe;
  while (true) {
    probe = measure({}, {0, probed}, kNoLimit, plan_.budget);
    check_ran(probe);
    if (probe.ending != Ending::done) return false;
    const double growth = std::min(8.0, plan_.budget * kProbeShare / probe.seconds);
    const size_t next = std::min(most, static_cast<size_t>(growth * static_cast<double>(probed)));
    if (next < 2 * probed) break;
    probed = next;
  }
  double halves = kHalves;
  if (plan_.references.empty() && !plan_.exact.empty()) {
    const Measurement exact = measure(plan_.exact, {0, probed}, kNoLimit, plan_.budget);
    if (exact.ending == Ending::out_of_time) return false;
    if (exact.ending == Ending::done) halves += 2 * exact.seconds / probe.seconds;
  }
  const double row_seconds = probe.seconds / static_cast<double>(probed);
  const double affordable = plan_.budget / halves / row_seconds;
  if (2 * affordable < kFewestTuneRows) {
    findings_.budget_needed = 2 * halves * (row_seconds * kFewestTuneRows / 2 + overhead());
    return false;
  }
  findings_.search_rows = std::max(probed, static_cast<size_t>(std::min(affordable, static_cast<double>(most))));
  findings_.held_out_rows = std::min(findings_.search_rows, plan_.rows - findings_.search_rows);
  slices_ = cut_slices(findings_.search_rows, findings_.held_out_rows, probe.batch);
  return true;
}

bool Track::make_references() {
  if (!plan_.references.empty() || default_is_reference_) return true;
  const size_t rows = findings_.search_rows + findings_.held_out_rows;
  Measurement exact = measure(plan_.exact, {0, rows}, kNoLimit, plan_.budget);
  if (exact.ending == Ending::out_of_time) return false;
  if (exact.ending == Ending::done) {
    references_ = std::move(exact.results);
  } else {
    findings_.exact_failure = exact.failure;
    default_is_reference_ = true;
  }
  return true;
}

void Track::check_default() const {
  const TuneCandidate& usual = findings_.candidates[kDefaultCandidate];
  const auto rows = std::span(usual.rows).first(findings_.search_rows);
  if (std::ranges::all_of(rows, [](const GradedRow& row) { return !row.result.error.empty(); })) {
    throw Error("every row fails with the default settings. The first: {}", rows.front().result.error);
  }
  if (usual.quality->score > 0) return;
  if (plan_.references.empty()) throw Error("these rows give no results to compare. Tune on rows with more in them.");
  throw Error(
      "the default settings score nothing against the references. Check that the rows are not empty, and that the "
      "references belong to them.");
}

Measurement Track::measure(const TuneSettings& settings, RowRange rows, double patience, double deadline) {
  constexpr double kShortest = 1e-6;
  const double start = now();
  Measurement measured = runner_.run(settings, rows, patience, deadline);
  measured.seconds = std::max(measured.seconds, kShortest);
  if (measured.ending == Ending::done) overheads_.push_back(now() - start - measured.seconds);
  return measured;
}

std::optional<double> Track::run(size_t candidate, size_t slice, double patience, double deadline) {
  TuneCandidate& entry = findings_.candidates[candidate];
  Measurement measured = measure(entry.settings, slices_[slice], patience, deadline);
  if (candidate == kDefaultCandidate) check_ran(measured);
  if (measured.ending == Ending::out_of_time) return std::nullopt;
  if (measured.ending != Ending::done) {
    const bool slow = measured.ending == Ending::too_slow;
    entry.verdict = measured.ending == Ending::refused ? TuneVerdict::refused : TuneVerdict::failed;
    if (slow) entry.verdict = TuneVerdict::no_faster;
    entry.reason = slow ? "stopped, being far slower" : measured.failure;
    return std::nullopt;
  }
  if (age(candidate, slice)) noise_.add_repeat(seconds(candidate, slice), measured.seconds);
  laps_[{candidate, slice}] = {.seconds = measured.seconds, .number = static_cast<int>(overheads_.size())};
  entry.peak_bytes = std::max(entry.peak_bytes, measured.peak_bytes);
  grade(candidate, slices_[slice], std::move(measured.results));
  return measured.seconds;
}

void Track::grade(size_t candidate, RowRange rows, std::vector<RowResult> results) {
  std::vector<GradedRow>& graded = findings_.candidates[candidate].rows;
  graded.resize(findings_.search_rows + findings_.held_out_rows);
  for (size_t at = 0; at < rows.count; ++at) {
    RowResult& reference = references_[rows.first + at];
    if (candidate == kDefaultCandidate && default_is_reference_) reference = results[at];
    if (candidate == kDefaultCandidate && reference.language.empty()) reference.language = results[at].language;
    const Grade mark = plan_.metric(reference, results[at]);
    graded[rows.first + at] = {std::move(results[at]), mark, reference.text.size()};
  }
}

std::optional<int> Track::age(size_t candidate, size_t slice) const {
  const auto lap = laps_.find({candidate, slice});
  if (lap == laps_.end()) return std::nullopt;
  return static_cast<int>(overheads_.size()) - lap->second.number;
}

Quality Track::quality(size_t candidate, size_t first_slice, size_t last_slice) const {
  const size_t first = slices_[first_slice].first;
  const size_t count = slices_[last_slice].first + slices_[last_slice].count - first;
  const auto graded = [&](size_t whose) { return std::span(findings_.candidates[whose].rows).subspan(first, count); };
  return compare_quality(graded(candidate), graded(kDefaultCandidate));
}

double Track::overhead() const { return overheads_.empty() ? 0 : median(overheads_); }

}  // namespace headrace
