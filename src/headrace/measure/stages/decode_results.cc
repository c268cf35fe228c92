#include "headrace/measure/stages/decode_results.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "headrace/corpus/input/ids.h"
#include "headrace/measure/statistics.h"

namespace headrace {
namespace {

constexpr double kHour = 3600;
constexpr double kLeastGain = 1.1;
constexpr double kLeastTellingSeconds = 0.5;
constexpr double kMostCacheSpread = 0.1;

std::string workers_text(int count) { return fmt::format("{} worker{}", count, count == 1 ? "" : "s"); }

// What the speed is given in.
struct Work {
  const char* unit;
  double amount;
};

Work work_of(const Decoded& decoded) {
  if (decoded.video_seconds > decoded.audio_seconds) return {"video s/s", decoded.video_seconds};
  if (decoded.audio_seconds == 0 && decoded.frames > 0) return {"frames/s", static_cast<double>(decoded.frames)};
  return {"audio s/s", decoded.audio_seconds};
}

ReportTable table_of(const std::vector<WorkerRuns>& counts, size_t shards) {
  const Decoded& first = counts[0].runs[0].decoded;
  const bool pictures = first.frames > 0;
  const bool sound = first.audio_seconds > 0 || !pictures;
  ReportTable table = {.title = "Decoding", .columns = {"workers", "shards", "samples", "seconds", "speed-up"}};
  if (sound) table.columns.insert(table.columns.end(), {"audio hours", "audio s/s"});
  if (pictures) table.columns.insert(table.columns.end(), {"video hours", "video s/s", "frames/s"});
  for (const WorkerRuns& count : counts) {
    const Decoded& decoded = count.runs[0].decoded;
    const double seconds = count.seconds();
    std::vector<std::string> row = {fmt::to_string(count.workers), fmt::to_string(shards),
                                    fmt::to_string(decoded.samples), fmt::format("{:.3f}", seconds),
                                    fmt::format("{:.2f}×", counts[0].seconds() / seconds)};
    const auto add = [&](double length) {
      row.insert(row.end(), {fmt::format("{:.3f}", length / kHour), fmt::format("{:.1f}", length / seconds)});
    };
    if (sound) add(decoded.audio_seconds);
    if (pictures) {
      add(decoded.video_seconds);
      row.push_back(fmt::format("{:.1f}", static_cast<double>(decoded.frames) / seconds));
    }
    table.rows.push_back(std::move(row));
  }
  return table;
}

ReportChart chart_of(std::vector<WorkerRuns> counts) {
  std::ranges::sort(counts, {}, &WorkerRuns::workers);
  const Work work = work_of(counts[0].runs[0].decoded);
  const int enough = enough_workers(counts);
  ChartSeries measured = {.name = "measured"};
  ChartSeries even = {.name = "in step with the workers"};
  for (const WorkerRuns& count : counts) {
    const auto x = static_cast<double>(count.workers);
    measured.points.push_back({x, work.amount / count.seconds(), workers_text(count.workers), count.workers == enough});
    even.points.push_back({.x = x, .y = measured.points[0].y * x / counts[0].workers});
  }
  return {.title = "Scaling by workers", .x_title = "workers", .y_title = work.unit, .series = {measured, even}};
}

ReportNote gain_note(const std::vector<WorkerRuns>& counts) {
  const int enough = enough_workers(counts);
  if (enough == std::ranges::max(counts, {}, &WorkerRuns::workers).workers) {
    return {fmt::format("The speed still grows at {}, the most that were tried.", workers_text(enough))};
  }
  return {fmt::format("The gain stops at {}: more add under {:.0f}%.", workers_text(enough), 100 * (kLeastGain - 1))};
}

std::vector<std::string> doubts_about(const std::vector<WorkerRuns>& counts, size_t shards, int cores) {
  std::vector<std::string> doubts;
  const int most = std::ranges::max(counts, {}, &WorkerRuns::workers).workers;
  if (std::cmp_greater(most, shards)) {
    doubts.push_back(fmt::format("{} workers outnumber the shards ({}), so some have nothing to do. Give more shards.",
                                 most, shards));
  }
  if (most > cores) doubts.push_back(fmt::format("{} workers outnumber the cores ({}).", most, cores));

  const Decoded& decoded = counts[0].runs[0].decoded;
  if (decoded.failed > 0) {
    doubts.push_back(fmt::format("{} of the {} samples could not be decoded. The first: {}", decoded.failed,
                                 decoded.failed + decoded.samples, decoded.first_error));
  }
  if (decoded.damaged > 0) {
    doubts.push_back(fmt::format("{} of the samples could be decoded only in part.", decoded.damaged));
  }

  double least_cached = 1;
  double most_cached = 0;
  for (const WorkerRuns& count : counts) {
    for (const DecodeRun& run : count.runs) {
      least_cached = std::min(least_cached, run.cached_share.value_or(1));
      most_cached = std::max(most_cached, run.cached_share.value_or(0));
    }
  }
  if (most_cached - least_cached > kMostCacheSpread) {
    doubts.push_back(
        fmt::format("The page cache held from {:.0f}% to {:.0f}% of the shards, so the timings differ in "
                    "more than workers. Try --cold.",
                    100 * least_cached, 100 * most_cached));
  }
  return doubts;
}

}  // namespace

double WorkerRuns::seconds() const {
  std::vector<double> all(runs.size());
  std::ranges::transform(runs, all.begin(), &DecodeRun::seconds);
  return median(all);
}

int enough_workers(const std::vector<WorkerRuns>& counts) {
  const WorkerRuns& quickest = *std::ranges::min_element(counts, {}, &WorkerRuns::seconds);
  int enough = quickest.workers;
  for (const WorkerRuns& count : counts) {
    if (count.seconds() <= kLeastGain * quickest.seconds()) enough = std::min(enough, count.workers);
  }
  return enough;
}

ReportJson decode_json(const std::vector<WorkerRuns>& counts, const ChosenFiles& shards) {
  std::vector<std::string> missing(shards.missing.size());
  std::ranges::transform(shards.missing, missing.begin(), escape_invalid_utf8);
  ReportJson results = ReportJson::array();
  for (const WorkerRuns& count : counts) {
    const auto& [decoded, first_seconds, cached] = count.runs[0];
    const double seconds = count.seconds();
    ReportJson timings = ReportJson::array();
    for (const DecodeRun& run : count.runs) timings.push_back(run.seconds);
    results.push_back({{"workers", count.workers},
                       {"shards", shards.entries.size()},
                       {"samples", decoded.samples},
                       {"audio_hours", decoded.audio_seconds / kHour},
                       {"elapsed_s", seconds},
                       {"audio_sec_per_sec", decoded.audio_seconds / seconds},
                       {"video_hours", decoded.video_seconds / kHour},
                       {"video_sec_per_sec", decoded.video_seconds / seconds},
                       {"frames", decoded.frames},
                       {"runs_s", timings},
                       {"enough_workers", enough_workers(counts)},
                       {"cached_share", cached ? ReportJson(*cached) : ReportJson()},
                       {"samples_failed", decoded.failed},
                       {"samples_damaged", decoded.damaged},
                       {"shards_missing", missing.size()},
                       {"missing", missing}});
  }
  return results;
}

std::vector<ReportBlock> describe_decoding(const std::vector<WorkerRuns>& counts, const ChosenFiles& shards,
                                           int cores) {
  std::vector<ReportBlock> blocks;
  if (!counts.empty()) {
    blocks.emplace_back(table_of(counts, shards.entries.size()));
    if (counts.size() > 1) blocks.emplace_back(gain_note(counts));
    if (std::ranges::min(counts, {}, &WorkerRuns::seconds).seconds() < kLeastTellingSeconds) {
      blocks.emplace_back(ReportNote{"Timings this short are noisy. Give more shards, or --repeats."});
    }
    for (std::string& doubt : doubts_about(counts, shards.entries.size(), cores)) {
      blocks.emplace_back(ReportNote{std::move(doubt), true});
    }
  }
  if (shards.existing > shards.entries.size()) {
    blocks.emplace_back(ReportNote{fmt::format("These are the first {} of {} shards. --shards takes more.",
                                               shards.entries.size(), shards.existing)});
  }
  if (!shards.missing.empty()) blocks.emplace_back(ReportNote{shards.describe_missing("shards"), true});
  if (!counts.empty()) blocks.emplace_back(chart_of(counts));
  return blocks;
}

}  // namespace headrace
