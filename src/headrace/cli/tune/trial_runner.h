#pragma once

#include "headrace/cli/bench/trial.h"
#include "headrace/measure/tune/search.h"

namespace headrace {

// Each run has a fresh process, as a plain run has: rows share prefixes with each other but not with an earlier run,
// the peak of memory is that run's own, and only one model is loaded at a time.
class TrialRunner final : public TuneRunner {
 public:
  // The search's rows are those `places` of the sample that `options` draws. `spent` seconds are gone already.
  TrialRunner(JobCall call, const TrialOptions& options, RowPlaces places, int batch, double spent);

  Measurement run(const TuneSettings& settings, RowRange rows, double patience, double deadline) override;
  [[nodiscard]] double now() const override { return spent_ + clock_.seconds(); }

 private:
  JobCall call_;
  TrialOptions options_;
  RowPlaces places_;
  int batch_;
  double spent_;
  Stopwatch clock_;
};

}  // namespace headrace
