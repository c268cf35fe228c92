#include "headrace/cli/tune/trial_runner.h"

#include <algorithm>

#include "headrace/cli/tune/levers.h"

namespace headrace {

TrialRunner::TrialRunner(JobCall call, const TrialOptions& options, RowPlaces places, int batch, double spent)
    : call_(std::move(call)), options_(options), places_(std::move(places)), batch_(batch), spent_(spent) {
  options_.quiet = true;
}

Measurement TrialRunner::run(const TuneSettings& settings, RowRange rows, double patience, double deadline) {
  using Ending = Measurement::Ending;
  if (now() >= deadline) return {.ending = Ending::out_of_time};
  const RowPlaces places(places_.begin() + rows.first, places_.begin() + rows.first + rows.count);
  TrialOptions options = options_;
  options.rows = places.back() + 1;  // a smaller sample is the start of a larger one
  options.load_deadline = deadline - now();
  try {
    Trial trial(with_settings(call_, settings), options);
    if (trial.rows() < options.rows) throw Error("the input has lost rows since tune began. Run it again.");
    TrialRun done = trial.run(places, std::min(patience, deadline - now()));
    return {
        .seconds = done.seconds, .peak_bytes = done.memory.peak, .batch = batch_, .results = std::move(done.results)};
  } catch (const TrialFailed& failure) {
    if (failure.cause == TrialFailed::Cause::deadline) {
      return {.ending = now() >= deadline ? Ending::out_of_time : Ending::too_slow};
    }
    const bool refused = failure.cause == TrialFailed::Cause::wrong_call;
    return {.ending = refused ? Ending::refused : Ending::failed, .failure = failure.what()};
  }
}

}  // namespace headrace
