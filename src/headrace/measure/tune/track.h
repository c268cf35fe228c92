#pragma once

// Where tune's candidates run: it shares out the rows, keeps the times and the budget, and grades the results.

#include <cstddef>
#include <limits>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "headrace/measure/tune/search.h"
#include "headrace/measure/tune/timings.h"

namespace headrace {

inline constexpr size_t kDefaultCandidate = 0;
inline constexpr double kNoLimit = std::numeric_limits<double>::infinity();

class Track {
 public:
  Track(TuneRunner& runner, const TunePlan& plan, Findings& findings);

  // Chooses how many rows the budget allows, and runs the default on those of the search. False if it allows too few.
  bool prepare();

  // The search's slices come first, each about twice the last. The held-out rows are one more.
  [[nodiscard]] size_t held_out() const { return slices_.size() - 1; }
  [[nodiscard]] size_t rows_of(size_t slice) const { return slices_[slice].count; }

  // The seconds that it took. If it did not finish, the candidate's verdict says why, unless the time was up.
  std::optional<double> run(size_t candidate, size_t slice, double patience, double deadline);
  // Of its latest run, which must exist.
  [[nodiscard]] double seconds(size_t candidate, size_t slice) const { return laps_.at({candidate, slice}).seconds; }
  // How many runs have come since that one. Nothing if there was none.
  [[nodiscard]] std::optional<int> age(size_t candidate, size_t slice) const;

  [[nodiscard]] Quality quality(size_t candidate, size_t first_slice, size_t last_slice) const;
  [[nodiscard]] const TimingNoise& noise() const { return noise_; }

  // What the default should take on the held-out rows, and a run besides its rows.
  [[nodiscard]] double held_out_seconds() const { return held_out_seconds_; }
  [[nodiscard]] double overhead() const;
  [[nodiscard]] double now() const { return runner_.now(); }

 private:
  struct Lap {
    double seconds = 0;
    int number = 0;
  };

  Measurement measure(const TuneSettings& settings, RowRange rows, double patience, double deadline);
  bool share_out_rows();
  bool make_references();
  void grade(size_t candidate, RowRange rows, std::vector<RowResult> results);
  void check_default() const;

  TuneRunner& runner_;
  const TunePlan& plan_;
  Findings& findings_;
  std::vector<RowResult> references_;
  bool default_is_reference_ = false;
  std::vector<RowRange> slices_;
  std::map<std::pair<size_t, size_t>, Lap> laps_;
  std::vector<double> overheads_;
  TimingNoise noise_;
  double held_out_seconds_ = 0;
};

}  // namespace headrace
