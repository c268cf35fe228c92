#include "headrace/measure/load_results.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>

#include "headrace/measure/statistics.h"

namespace headrace {
namespace {

constexpr size_t kSampleDiffs = 3;
constexpr size_t kShownChanges = 10;

ReportJson json_of(const std::optional<Throughput>& run) {
  if (!run) return nullptr;
  return {{"items_per_second", run->items_per_second},
          {"request_latency_p50_ms", run->p50_ms},
          {"request_latency_p95_ms", run->p95_ms},
          {"request_latency_max_ms", run->most_ms},
          {"items", run->items},
          {"errors", run->errors},
          {"requests", run->requests},
          {"elapsed_s", run->seconds}};
}

ReportJson json_of(const std::optional<Agreement>& quality) {
  if (!quality) return nullptr;
  ReportJson diffs = ReportJson::array();
  for (const auto& [input, candidate, reference] : quality->changes) {
    if (diffs.size() == kSampleDiffs) break;
    diffs.push_back({{"input", input}, {"candidate", candidate}, {"reference", reference}});
  }
  return {{"same", quality->same()},
          {"total", quality->total},
          {"changed", quality->changes.size()},
          {"truncated", quality->truncated},
          {"reference_truncated", quality->reference_truncated},
          {"sample_diffs", std::move(diffs)}};
}

std::string spell(const ReportJson& settings) {
  std::vector<std::string> words;
  for (const auto& [key, value] : settings.items()) {
    const std::string text = value.is_string() ? value.get<std::string>() : value.dump();
    words.push_back(key + " " + (value.is_null() ? "unset" : text));
  }
  return words.empty() ? "none" : fmt::to_string(fmt::join(words, ", "));
}

std::vector<std::string> cells_of(const VariantResult& variant) {
  std::vector<std::string> cells = {variant.name};
  for (const std::optional<Throughput>& run : {variant.bulk, variant.online}) {
    cells.push_back(run ? fmt::format("{:.2f}", run->items_per_second) : "-");
    cells.push_back(run ? fmt::format("{:.0f}", run->p95_ms) : "-");
  }
  const std::optional<Agreement>& quality = variant.quality;
  cells.push_back(quality ? fmt::format("{} of {}", quality->same(), quality->total) : "-");
  return cells;
}

void add_warnings(const VariantResult& variant, Report& report) {
  const auto warn = [&](const std::string& text) {
    report.blocks.emplace_back(ReportNote{fmt::format("{}: {}", variant.name, text), true});
  };
  if (!variant.error.empty()) warn("not finished: " + variant.error);
  for (const auto& [run, name] : {std::pair(&variant.bulk, "bulk"), std::pair(&variant.online, "online")}) {
    if (!*run || (*run)->errors == 0) continue;
    warn(fmt::format("{} of the {} run's {} rows failed, and are not counted. The first: {}", (*run)->errors, name,
                     (*run)->items, (*run)->first_error));
  }
  if (variant.quality && variant.quality->reference_truncated > 0) {
    warn(fmt::format("even the reference is truncated in {} of its rows.", variant.quality->reference_truncated));
  }
}

void add_charts(const ScenarioResult& scenario, Report& report) {
  ReportBars speeds{.title = scenario.name + ": speed", .unit = "rows/s"};
  ReportBars latencies{.title = scenario.name + ": online latency, 95th percentile", .unit = "ms"};
  ChartSeries points{.name = "Variants", .joined = false};
  for (const VariantResult& variant : scenario.variants) {
    if (!variant.bulk || !variant.online) continue;
    speeds.bars.emplace_back(variant.name + ", bulk", variant.bulk->items_per_second);
    speeds.bars.emplace_back(variant.name + ", online", variant.online->items_per_second);
    latencies.bars.emplace_back(variant.name, variant.online->p95_ms);
    if (!variant.quality) continue;
    const double same = 100.0 * variant.quality->same() / variant.quality->total;
    points.points.push_back({variant.bulk->items_per_second, same, variant.name, true});
  }
  if (!speeds.bars.empty()) report.blocks.emplace_back(std::move(speeds));
  if (latencies.bars.size() > 1) report.blocks.emplace_back(std::move(latencies));
  if (points.points.size() < 2) return;
  report.blocks.emplace_back(ReportChart{.title = scenario.name + ": speed against quality",
                                         .x_title = "Bulk rows a second",
                                         .y_title = "Same as the reference (%)",
                                         .series = {std::move(points)}});
}

void add_changes(const std::string& name, const Agreement& quality, Report& report) {
  if (quality.changes.empty()) return;
  std::vector<ChangedOutput> shown = quality.changes;
  shown.resize(std::min(shown.size(), kShownChanges));
  const std::string title = fmt::format("{}: {} of {} changed outputs", name, shown.size(), quality.changes.size());
  report.blocks.emplace_back(ReportChanges{title, std::move(shown)});
}

}  // namespace

Throughput throughput_of(const std::vector<Client>& clients, double seconds, const std::vector<double>& request_seconds,
                         const std::vector<RowResult>& results) {
  std::vector<double> answered;
  auto row = results.begin();
  auto waited = request_seconds.begin();
  for (const RowPlaces& request : clients | std::views::join) {
    const auto first = std::exchange(row, row + std::ssize(request));
    if (std::ranges::any_of(first, row, &std::string::empty, &RowResult::error)) answered.push_back(*waited);
    ++waited;
  }
  Throughput run{.items = static_cast<int>(results.size()),
                 .requests = static_cast<int>(request_seconds.size()),
                 .seconds = seconds,
                 .p50_ms = 1000 * median(answered),
                 .p95_ms = 1000 * quantile(answered, 0.95),
                 .most_ms = 1000 * std::ranges::max(answered)};
  for (const RowResult& result : results) {
    if (!result.error.empty() && run.errors++ == 0) run.first_error = result.error;
  }
  run.items_per_second = (run.items - run.errors) / seconds;
  return run;
}

Agreement agreement_of(const std::vector<RowInput>& inputs, const std::vector<RowResult>& candidate,
                       const std::vector<RowResult>& reference) {
  Agreement found;
  for (size_t at = 0; at < candidate.size(); ++at) {
    if (!candidate[at].error.empty() && !reference.at(at).error.empty()) continue;
    ++found.total;
    if (candidate[at].has_flag("truncated")) ++found.truncated;
    if (reference.at(at).has_flag("truncated")) ++found.reference_truncated;
    if (candidate[at].shown() == reference[at].shown()) continue;
    found.changes.push_back({inputs.at(at).description, candidate[at].shown(), reference[at].shown()});
  }
  return found;
}

ReportJson load_json(const std::vector<ScenarioResult>& scenarios) {
  ReportJson list = ReportJson::array();
  for (const ScenarioResult& scenario : scenarios) {
    ReportJson variants = ReportJson::array();
    for (const VariantResult& variant : scenario.variants) {
      variants.push_back({{"name", variant.name},
                          {"description", variant.description},
                          {"overrides", variant.overrides},
                          {"quality_reference_overrides", variant.reference_overrides},
                          {"settings", variant.settings},
                          {"input_rows", variant.input_rows},
                          {"bulk", json_of(variant.bulk)},
                          {"online", json_of(variant.online)},
                          {"quality_vs_reference", json_of(variant.quality)},
                          {"error", variant.error.empty() ? ReportJson() : ReportJson(variant.error)}});
    }
    list.push_back({{"name", scenario.name},
                    {"description", scenario.description},
                    {"overrides", scenario.overrides},
                    {"variants", std::move(variants)}});
  }
  return {{"scenarios", std::move(list)}};
}

void describe_load(const std::vector<ScenarioResult>& scenarios, Report& report) {
  for (const ScenarioResult& scenario : scenarios) {
    if (!scenario.overrides.empty()) report.facts.emplace_back(scenario.name, spell(scenario.overrides));
    ReportTable table{
        .title = scenario.description.empty() ? scenario.name : scenario.name + ": " + scenario.description,
        .columns = {"Variant", "Bulk rows/s", "Bulk p95 ms", "Online rows/s", "Online p95 ms", "Same as reference"}};
    for (const VariantResult& variant : scenario.variants) table.rows.push_back(cells_of(variant));
    report.blocks.emplace_back(std::move(table));
    for (const VariantResult& variant : scenario.variants) {
      ReportJson differences = variant.reference_overrides;
      for (const auto& [key, value] : variant.overrides.items()) {
        if (differences.contains(key) && differences[key] == value) differences.erase(key);
      }
      report.blocks.emplace_back(ReportNote{fmt::format(
          "The reference for {} is {}.", variant.name,
          differences.empty() ? "the same settings, which have no cap" : "the same with " + spell(differences))});
    }
    for (const VariantResult& variant : scenario.variants) add_warnings(variant, report);
    if (std::ranges::any_of(scenario.variants, &VariantResult::remote)) {
      report.blocks.emplace_back(ReportNote{"Rows are sent more than once. If the server keeps a cache, turn it off."});
    }
    add_charts(scenario, report);
    for (const VariantResult& variant : scenario.variants) {
      const std::string name = scenario.name + ", " + variant.name;
      report.facts.emplace_back(name, fmt::format("{}{}Overrides: {}. Used: {}.", variant.description,
                                                  variant.description.empty() ? "" : ". ", spell(variant.overrides),
                                                  spell(variant.settings)));
      if (variant.quality) add_changes(name, *variant.quality, report);
    }
  }
}

}  // namespace headrace
