#pragma once

// A setting's results against the default's, on the same rows.

#include <cstddef>
#include <span>
#include <string>

#include "headrace/measure/tune/metrics.h"

namespace headrace {

struct GradedRow {
  RowResult result;
  Grade grade;
  size_t reference_bytes = 0;
};

struct Quality {
  double ratio = 1;           // of `score` to `default_score`
  double standard_error = 0;  // of the ratio, from how it differs between rows
  double score = 0;
  double default_score = 0;
  double length = 1;  // of the text, over the default's or the references', whichever is nearer
  size_t rows = 0;
  size_t changed = 0;
  size_t new_errors = 0;
  size_t newly_cut = 0;      // rows flagged as truncated that the default finished
  size_t no_longer_cut = 0;  // the other way round

  // The chance that on all such rows the ratio is below the floor.
  [[nodiscard]] double risk(double floor) const;
};

Quality compare_quality(std::span<const GradedRow> rows, std::span<const GradedRow> default_rows);

// Why these results will not do, or nothing. If more rows are to come, only what they could hardly mend counts.
std::string objection(const Quality& quality, double floor, bool more_to_come);

}  // namespace headrace
