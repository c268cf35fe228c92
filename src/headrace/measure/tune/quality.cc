#include "headrace/measure/tune/quality.h"

#include <fmt/format.h>

#include <cmath>
#include <numbers>

namespace headrace {
namespace {

// MLPerf's rule, so that nobody wins by saying less.
constexpr double kLengthTolerance = 0.1;

// The delta method for a ratio of sums. Rows are paired, so one that is as hard for both adds nothing.
double standard_error(std::span<const GradedRow> rows, std::span<const GradedRow> default_rows, double ratio) {
  double squares = 0;
  double total = 0;
  for (size_t at = 0; at < rows.size(); ++at) {
    squares += std::pow(rows[at].grade.earned - ratio * default_rows[at].grade.earned, 2);
    total += default_rows[at].grade.earned;
  }
  const auto count = static_cast<double>(rows.size());
  return count > 1 && total > 0 ? std::sqrt(squares * count / (count - 1)) / total : 0;
}

double nearer_length(double bytes, double default_bytes, double reference_bytes) {
  if (default_bytes == 0) return 1;
  const double own = bytes / default_bytes;
  if (reference_bytes == 0) return own;
  const double other = bytes / reference_bytes;
  return std::abs(own - 1) <= std::abs(other - 1) ? own : other;
}

}  // namespace

double Quality::risk(double floor) const {
  if (standard_error == 0) return ratio < floor ? 1 : 0;
  return std::erfc((ratio - floor) / standard_error / std::numbers::sqrt2) / 2;
}

Quality compare_quality(std::span<const GradedRow> rows, std::span<const GradedRow> default_rows) {
  Quality quality{.rows = rows.size()};
  Grade own;
  Grade usual;
  double bytes = 0;
  double default_bytes = 0;
  double reference_bytes = 0;
  for (size_t at = 0; at < rows.size(); ++at) {
    const RowResult& result = rows[at].result;
    const RowResult& before = default_rows[at].result;
    own = {own.earned + rows[at].grade.earned, own.possible + rows[at].grade.possible};
    usual = {usual.earned + default_rows[at].grade.earned, usual.possible + default_rows[at].grade.possible};
    if (result.text != before.text) ++quality.changed;
    if (!result.error.empty() && before.error.empty()) ++quality.new_errors;
    const bool cut = result.has_flag("truncated");
    const bool was_cut = before.has_flag("truncated");
    if (cut && !was_cut && !before.has_flag("looping")) ++quality.newly_cut;
    if (was_cut && !cut) ++quality.no_longer_cut;
    if (!result.answers.empty()) continue;  // its text only spells the answers
    bytes += static_cast<double>(result.text.size());
    default_bytes += static_cast<double>(before.text.size());
    reference_bytes += static_cast<double>(rows[at].reference_bytes);
  }
  quality.score = own.possible > 0 ? own.earned / own.possible : 0;
  quality.default_score = usual.possible > 0 ? usual.earned / usual.possible : 0;
  if (quality.default_score > 0) quality.ratio = quality.score / quality.default_score;
  quality.standard_error = standard_error(rows, default_rows, quality.ratio);
  quality.length = nearer_length(bytes, default_bytes, reference_bytes);
  return quality;
}

std::string objection(const Quality& quality, double floor, bool more_to_come) {
  if (quality.new_errors > 0) return fmt::format("fails on {} of {} rows", quality.new_errors, quality.rows);
  // Where the default truncates too, any change of wording moves rows both ways. Where it does not, one row is enough.
  const auto mended = static_cast<double>(quality.no_longer_cut);
  if (static_cast<double>(quality.newly_cut) > mended + 2 * std::sqrt(mended)) {
    return fmt::format("truncates {} of {} rows", quality.newly_cut, quality.rows);
  }
  if (std::abs(quality.length - 1) > kLengthTolerance * (more_to_come ? 2 : 1)) {
    return fmt::format("its output is {:.0f}% as long as it should be", 100 * quality.length);
  }
  if (quality.ratio + (more_to_come ? 2 * quality.standard_error : 0) < floor) return "quality under the floor";
  return "";
}

}  // namespace headrace
