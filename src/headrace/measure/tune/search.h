#pragma once

// Finds the fastest settings whose results are good enough:
//
//   const Findings findings = tune(runner, {.rows = 50, .axes = levers, .metric = word_accuracy, ...});
//
// Half of the rows are searched on. One axis after another, each option is added to the best settings so far and raced
// against them, on a few rows first. The winner must then pass on the other half, timed in turn with the default.

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "headrace/measure/tune/quality.h"

namespace headrace {

// To search on three, and confirm on three.
inline constexpr size_t kFewestTuneRows = 6;

// Flags and their values, in place of the user's. An empty value takes the flag away.
using TuneSettings = std::vector<std::pair<std::string, std::string>>;

struct RowRange {
  size_t first = 0;
  size_t count = 0;
};

struct Measurement {
  enum class Ending : uint8_t { done, refused, failed, too_slow, out_of_time };

  Ending ending = Ending::done;
  std::string failure;
  double seconds = 0;  // for the rows alone
  uint64_t peak_bytes = 0;
  int batch = 1;  // the rows that it runs at once
  std::vector<RowResult> results;
};

class TuneRunner {
 public:
  virtual ~TuneRunner() = default;

  // Gives up if the rows take over `patience` seconds, or when now() reaches `deadline`. Throws Cancelled if the user
  // interrupts.
  virtual Measurement run(const TuneSettings& settings, RowRange rows, double patience, double deadline) = 0;
  // The seconds of the budget that are spent.
  [[nodiscard]] virtual double now() const = 0;
};

// Settings of which at most one is used.
struct TuneAxis {
  enum class Kind : uint8_t {
    ladder,        // each option is bolder than the last
    choices,       // in no order
    same_results,  // only the time and the memory can change
    safer,         // slower, but it may win back quality that others have cost
  };

  Kind kind = Kind::choices;
  std::vector<TuneSettings> options;
  std::string needs;  // a flag that an earlier axis must have set, if any
};

enum class TuneVerdict : uint8_t {
  untried,
  refused,
  failed,
  rejected,
  over_memory,
  no_faster,
  passed,
  unconfirmed,
  chosen
};

struct Speedup {
  double ratio = 1;  // over the default
  double low = 1;    // two standard errors either way
  double high = 1;
  int pairs = 0;  // of timings
};

struct TuneCandidate {
  TuneSettings settings;
  TuneVerdict verdict = TuneVerdict::untried;
  std::string reason;
  std::optional<double> speedup;   // over the default, on the rows of the search
  std::optional<Quality> quality;  // on as many of those as it ran
  uint64_t peak_bytes = 0;
  std::optional<Speedup> held_out_speedup;
  std::optional<Quality> held_out_quality;
  std::vector<GradedRow> rows;  // for every row in use, though only those that it ran are filled
};

struct Findings {
  enum class Ending : uint8_t { running, found, default_stays, nothing_fits, budget_too_small, interrupted };

  Ending ending = Ending::running;
  std::vector<TuneCandidate> candidates;  // the default comes first
  std::optional<size_t> chosen;
  size_t search_rows = 0;  // the first ones. The held-out rows follow
  size_t held_out_rows = 0;
  double noise = 0;  // of a timing, as a share
  double seconds = 0;
  double budget_needed = 0;   // a guess, if it was too small
  std::string exact_failure;  // why the default's results stood in for the most exact setting's
};

struct TunePlan {
  size_t rows = 0;  // that the runner has, in a random order; at least kFewestTuneRows
  // The most promising first. It is told the most rows that will be timed at once.
  std::function<std::vector<TuneAxis>(size_t rows)> axes;
  Metric metric = chrf;
  std::vector<RowResult> references;  // one for each row; if there are none, the results of `exact` serve
  TuneSettings exact;

  double floor = 0.99;
  double budget = 0;
  std::optional<uint64_t> max_memory;
  std::function<void(const Findings&, size_t candidate)> on_verdict;
};

// Throws Error if the default cannot be run or scores nothing, and UsageError if it is refused.
Findings tune(TuneRunner& runner, const TunePlan& plan);

}  // namespace headrace
