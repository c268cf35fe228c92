#include "headrace/measure/tune/findings_report.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

namespace headrace {
namespace {

constexpr size_t kMostShownChanges = 20;
constexpr size_t kMostListedChanges = 3;

std::vector<std::string> warnings(const Findings& findings, const TunePlan& plan, const TuneContext& context) {
  constexpr size_t kFewRows = 20;
  constexpr double kLowScore = 0.2;
  std::vector<std::string> lines = context.warnings;
  const TuneCandidate& usual = findings.candidates.front();
  if (!findings.exact_failure.empty()) {
    lines.push_back("The most exact setting could not run, so the default's results stood in for its: " +
                    findings.exact_failure);
  }
  if (!usual.quality) return lines;
  if (usual.quality->score < kLowScore) {
    lines.push_back(
        fmt::format("The default itself scores only {:.3f}, so a share of that says little.", usual.quality->score));
  }
  const auto cut = std::ranges::count_if(usual.rows, [](const auto& row) { return row.result.has_flag("truncated"); });
  if (cut > 0) lines.push_back(fmt::format("The default itself truncates {} of these rows.", cut));
  const size_t used = findings.search_rows + findings.held_out_rows;
  if (findings.held_out_rows < kFewRows) {
    lines.push_back(fmt::format("With only {} rows, quality is a rough guess. Give it {}.", used,
                                used < plan.rows ? "a larger --budget" : "more rows"));
  }
  const auto untried = std::ranges::count(findings.candidates, TuneVerdict::untried, &TuneCandidate::verdict);
  if (untried > 0 && findings.chosen) {
    lines.push_back(fmt::format("The budget had no time for {} of the candidates.", untried));
  }
  return lines;
}

ReportTable candidates_table(const Findings& findings) {
  ReportTable table{.title = "Candidates, each raced against the best before it",
                    .columns = {"settings", "speed", "quality", "rows", "peak MiB", "verdict"}};
  for (const TuneCandidate& entry : findings.candidates) {
    table.rows.push_back({spell_settings(entry.settings), entry.speedup ? fmt::format("{:.2f}x", *entry.speedup) : "",
                          entry.quality ? fmt::format("{:.3f}", entry.quality->ratio) : "",
                          entry.quality ? fmt::to_string(entry.quality->rows) : "",
                          entry.peak_bytes > 0 ? fmt::to_string(entry.peak_bytes >> 20) : "",
                          name_of(entry.verdict) + (entry.reason.empty() ? "" : ": " + entry.reason)});
  }
  return table;
}

ReportTable finalists_table(const Findings& findings) {
  ReportTable table{.title = "Finalists, on the rows that were held out",
                    .columns = {"settings", "speed", "range", "quality", "changed rows", "verdict"}};
  for (const TuneCandidate& entry : findings.candidates) {
    if (!entry.held_out_quality) continue;
    const Speedup& speed = *entry.held_out_speedup;
    table.rows.push_back({spell_settings(entry.settings), fmt::format("{:.2f}x", speed.ratio),
                          fmt::format("{:.2f} to {:.2f}", speed.low, speed.high),
                          fmt::format("{:.3f}", entry.held_out_quality->ratio),
                          fmt::format("{} of {}", entry.held_out_quality->changed, entry.held_out_quality->rows),
                          name_of(entry.verdict)});
  }
  return table;
}

ReportChart chart(const Findings& findings, double floor) {
  ChartSeries sound{.name = "Good enough", .joined = false};
  ChartSeries unsound{.name = "Ruled out", .joined = false};
  for (const TuneCandidate& entry : findings.candidates) {
    if (!entry.speedup) continue;
    const bool chosen = entry.verdict == TuneVerdict::chosen;
    const bool good = chosen || entry.verdict == TuneVerdict::passed;
    (good ? sound : unsound)
        .points.push_back(
            {*entry.speedup, entry.quality->ratio, spell_settings(entry.settings), chosen || entry.settings.empty()});
  }
  return {.title = "Speed against quality, on the rows of the search",
          .x_title = "Speed over the default's",
          .y_title = "Quality over the default's",
          .series = {sound, unsound},
          .level = std::pair<std::string, double>("floor", floor)};
}

// The winner's changes, and those of the fastest candidate that was turned down for them.
void add_changes(const Findings& findings, const TuneContext& context, Report& report) {
  std::optional<size_t> tempting;
  for (size_t at = 0; at < findings.candidates.size(); ++at) {
    const TuneCandidate& entry = findings.candidates[at];
    if (entry.verdict == TuneVerdict::rejected &&
        (!tempting || entry.speedup > findings.candidates[*tempting].speedup)) {
      tempting = at;
    }
  }
  for (const std::optional<size_t>& at : {findings.chosen, tempting}) {
    if (!at) continue;
    const TuneCandidate& entry = findings.candidates[*at];
    ReportChanges changes{
        fmt::format("{} ({}) against the default", spell_settings(entry.settings), name_of(entry.verdict)),
        changed_outputs(findings, *at, context, kMostShownChanges)};
    if (!changes.outputs.empty()) report.blocks.emplace_back(std::move(changes));
  }
}

Report report_of(const Findings& findings, const TunePlan& plan, const TuneContext& context) {
  Report report{.title = "Tuning " + context.job,
                .clock = "From a run's first row to its last result, in a fresh process. Loading is left out.",
                .facts = context.facts};
  report.facts.insert(
      report.facts.end(),
      {{"Quality", fmt::format("{}, as a share of the default's; the floor is {}", context.measure, plan.floor)},
       {"Rows", fmt::format("{} searched on, {} held out", findings.search_rows, findings.held_out_rows)},
       {"Budget", fmt::format("{:.0f} of {} s spent", findings.seconds, plan.budget)}});
  for (std::string& line : conclusion(findings, plan, context)) report.blocks.emplace_back(ReportNote{std::move(line)});
  for (std::string& line : warnings(findings, plan, context)) {
    report.blocks.emplace_back(ReportNote{std::move(line), true});
  }
  if (!findings.candidates.front().speedup) return report;
  report.blocks.emplace_back(chart(findings, plan.floor));
  report.blocks.emplace_back(candidates_table(findings));
  if (ReportTable finalists = finalists_table(findings); !finalists.rows.empty()) {
    report.blocks.emplace_back(std::move(finalists));
  }
  add_changes(findings, context, report);
  return report;
}

ReportJson settings_json(const TuneSettings& settings) {
  ReportJson object = ReportJson::object();
  for (const auto& [name, value] : settings) {
    object[name] = is_bare_value(value) ? ReportJson::parse(value) : ReportJson(value);
  }
  return object;
}

// With nulls for what was never measured.
void add_measures(ReportJson& object, std::optional<double> speedup, const std::optional<Quality>& measured) {
  const Quality quality = measured.value_or(Quality());
  const auto add = [&](const char* key, const ReportJson& value) { object[key] = measured ? value : ReportJson(); };
  object["speedup"] = speedup ? ReportJson(*speedup) : ReportJson();
  add("quality", quality.ratio);
  add("quality_standard_error", quality.standard_error);
  add("score", quality.score);
  add("default_score", quality.default_score);
  add("length_ratio", quality.length);
  add("rows", quality.rows);
  add("rows_changed", quality.changed);
  add("rows_newly_truncated", quality.newly_cut);
  add("rows_newly_failed", quality.new_errors);
}

ReportJson candidate_json(const Findings& findings, size_t at, const TuneContext& context, bool overall) {
  const TuneCandidate& entry = findings.candidates[at];
  ReportJson object;
  object["settings"] = settings_json(entry.settings);
  object["verdict"] = name_of(entry.verdict);
  object["reason"] = entry.reason.empty() ? ReportJson() : ReportJson(entry.reason);
  if (overall && entry.held_out_speedup) {
    add_measures(object, entry.held_out_speedup->ratio, overall_quality(findings, at));
  } else {
    add_measures(object, entry.speedup, entry.quality);
  }
  object["peak_rss_bytes"] = entry.peak_bytes > 0 ? ReportJson(entry.peak_bytes) : ReportJson();
  ReportJson held_out;
  if (const std::optional<Speedup>& speed = entry.held_out_speedup) {
    add_measures(held_out, speed->ratio, entry.held_out_quality);
    held_out["speedup_low"] = speed->low;
    held_out["speedup_high"] = speed->high;
    held_out["timed_pairs"] = speed->pairs;
  }
  object["held_out"] = held_out;
  object["sample_diffs"] = ReportJson::array();
  for (const auto& [input, candidate, reference] : changed_outputs(findings, at, context, kMostListedChanges)) {
    object["sample_diffs"].push_back({{"input", input}, {"candidate", candidate}, {"reference", reference}});
  }
  return object;
}

ReportJson json_of(const Findings& findings, const TunePlan& plan, const TuneContext& context) {
  constexpr std::array kEndings = {"running",          "found",      "default_stays", "nothing_fits",
                                   "budget_too_small", "interrupted"};
  ReportJson object;
  object["outcome"] = kEndings.at(static_cast<size_t>(findings.ending));
  object["chosen"] = findings.chosen ? candidate_json(findings, *findings.chosen, context, true) : ReportJson();
  object["candidates"] = ReportJson::array();
  for (size_t at = 0; at < findings.candidates.size(); ++at) {
    object["candidates"].push_back(candidate_json(findings, at, context, false));
  }
  object["measure"] = context.measure;
  object["min_quality"] = plan.floor;
  object["search_rows"] = findings.search_rows;
  object["held_out_rows"] = findings.held_out_rows;
  object["timing_noise"] = findings.noise;
  object["budget_s"] = plan.budget;
  object["elapsed_s"] = findings.seconds;
  object["profile"] = context.profile.empty() ? ReportJson() : ReportJson(context.profile);
  object["notes"] = conclusion(findings, plan, context);
  object["warnings"] = warnings(findings, plan, context);
  return object;
}

}  // namespace

void report_findings(const Reporter& reporter, const Findings& findings, const TunePlan& plan,
                     const TuneContext& context) {
  const Report report = report_of(findings, plan, context);
  const ReportJson results = json_of(findings, plan, context);
  if (findings.ending == Findings::Ending::running) return reporter.update(report, results);
  reporter.finish(report, results, findings.ending == Findings::Ending::interrupted);
}

}  // namespace headrace
