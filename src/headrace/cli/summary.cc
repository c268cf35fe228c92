#include "headrace/cli/summary.h"

#include "headrace/base/log.h"
#include "headrace/base/signals.h"
#include "headrace/base/terminal.h"
#include "headrace/cli/command.h"
#include "headrace/corpus/output/cell.h"
#include "headrace/pipeline/progress.h"

namespace headrace {
namespace {

int64_t error_rows(const RunStats& stats) { return stats.rows_failed + stats.rows_errored_prior; }

std::string_view name_of(JobEnding ending) {
  if (ending == JobEnding::finished) return "finished";
  return ending == JobEnding::interrupted ? "interrupted" : "stopped";
}

std::string counts_line(const Summary& summary) {
  const RunStats& stats = summary.stats;
  std::string line =
      fmt::format("{} done in {}", count_of(stats.rows_processed, "row"),
                  stats.elapsed_s < 60 ? fmt::format("{:.1f} s", stats.elapsed_s) : format_duration(stats.elapsed_s));
  const auto add = [&](int64_t count, const std::string& words) {
    if (count > 0) line += ", " + words;
  };
  const auto flagged = summary.extra<int64_t>("rows_flagged");
  const auto skipped = summary.extra<int64_t>("skipped_files");
  add(flagged, fmt::format("{} of them flagged", flagged));
  add(stats.rows_failed, fmt::format("{} failed", stats.rows_failed));
  add(stats.rows_done_prior, fmt::format("{} already in the output", stats.rows_done_prior));
  add(stats.rows_deduped, fmt::format("{} {}", count_of(stats.rows_deduped, "duplicate"), summary.fate_of_duplicates));
  add(skipped, count_of(skipped, "other file") + " skipped");
  return line + ".";
}

void log_slowest_stage(const Summary& summary) {
  constexpr double kWorthAdviceSeconds = 10;
  const auto stage = summary.extra<std::string>("held_back_by");
  if (stage.empty()) return;
  std::string_view advice;
  if (stage == "input") advice = " `headrace bench read` times it alone.";
  if (stage == "workers") advice = " Try more --workers.";
  log::info("Held back by the {} for {:.0f}% of the time.{}", stage, 100 * summary.extra<double>("held_back_share"),
            summary.stats.elapsed_s < kWorthAdviceSeconds ? "" : advice);
}

}  // namespace

std::string count_of(int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

void log_summary(const Summary& summary) {
  const bool resumable = !summary.folder.empty();
  if (summary.ending == JobEnding::stopped) {
    log::info("error: {}", summary.failure);
    return;
  }
  log::line(counts_line(summary));
  for (const std::string& note : summary.notes) log::line(note);
  log_slowest_stage(summary);
  if (summary.ending == JobEnding::interrupted) {
    log::info("Interrupted.{}", resumable ? " Run the same command again to resume." : "");
  } else if (resumable && error_rows(summary.stats) > 0) {
    log::warn("{0} holds {1}. `headrace status {0}` shows why, and --retry-errors tries again.", summary.folder,
              count_of(error_rows(summary.stats), "error row"));
  }
}

void print_summary(const Summary& summary, const std::optional<KeptRows>& rows) {
  Json object = Json::parse(to_json(summary.stats));
  object["status"] = name_of(summary.ending);
  object["error"] = summary.ending == JobEnding::stopped ? Json(summary.failure) : Json();
  if (rows) object["rows"] = rows_json(rows->records, rows->schema);
  print_result(dump(object) + "\n");
}

int exit_status(const Summary& summary) {
  if (summary.ending == JobEnding::interrupted) return kInterruptedStatus;
  if (summary.ending == JobEnding::stopped) return kStoppedStatus;
  return error_rows(summary.stats) > 0 ? kErrorRowsStatus : kDoneStatus;
}

}  // namespace headrace
