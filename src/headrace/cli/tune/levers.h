#pragma once

// The settings that tune may try on a job.

#include <cstddef>
#include <string>
#include <vector>

#include "headrace/cli/bench/trial.h"
#include "headrace/measure/tune/search.h"

namespace headrace {

// What the default made of the job and its rows.
struct JobTraits {
  bool stills = false;
  bool videos = false;
  int threads = 1;
  int workers = 1;
  int batch = 1;
  bool short_of_memory = false;
};

// Empty if the call lacks it.
std::string given_flag(const JobCall& call, const std::string& name);

JobCall with_settings(const JobCall& call, const TuneSettings& settings);

// From "max-new-tokens=16,48". Throws UsageError with words that follow the flag's name.
TuneAxis parse_tried_axis(const std::string& text);

// A flag that means nothing without another is tried with it, in every combination. Throws UsageError for too many.
std::vector<TuneAxis> join_paired_axes(std::vector<TuneAxis> tried);

// The user's own axes, then ours for the flags that neither those nor the call set. `rows` are timed at once.
std::vector<TuneAxis> tune_axes(const JobCall& call, std::vector<TuneAxis> tried, const JobTraits& traits, size_t rows);

// What makes the call as exact as it can be. Empty if it already is.
TuneSettings exact_settings(const JobCall& call);

}  // namespace headrace
