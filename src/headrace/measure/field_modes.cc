#include "headrace/measure/field_modes.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "headrace/measure/statistics.h"

namespace headrace {
namespace {

constexpr int kSeparate = static_cast<int>(FieldMode::separate);
constexpr int kSerial = static_cast<int>(FieldMode::serial);
constexpr int kBatched = static_cast<int>(FieldMode::batched);
constexpr std::array kModes = {kSeparate, kSerial, kBatched};
constexpr std::array kModeNames = {"separate_requests", "shared_video_serial_fields", "shared_video_batched_fields"};

struct Difference {
  double logit = 0;
  double probability = 0;
  bool winners_match = true;

  void add(const RowResult& one, const RowResult& other) {
    for (size_t branch = 0; branch < one.answers.size(); ++branch) {
      const BranchAnswer& ours = one.answers[branch];
      const BranchAnswer& theirs = other.answers.at(branch);
      winners_match &= ours.winner() == theirs.winner();
      for (size_t at = 0; at < ours.outcomes.size(); ++at) {
        logit = std::max(logit, std::abs(ours.logits[at] - theirs.logits[at]));
        probability = std::max(probability, std::abs(ours.probabilities[at] - theirs.probabilities[at]));
      }
    }
  }
};

std::array<double, 3> medians_of(const FieldsResult& input) {
  std::array<double, 3> medians{};
  for (const int mode : kModes) {
    std::vector<double> seconds;
    seconds.reserve(input.repeats.size());
    for (const auto& repeat : input.repeats) seconds.push_back(repeat[mode].seconds);
    medians[mode] = median(seconds);
  }
  return medians;
}

ReportJson json_of(const FieldSample& sample, int mode) {
  const std::vector<BranchAnswer>& answers = sample.result.answers;
  ReportJson probabilities = ReportJson::object();
  for (const BranchAnswer& answer : answers) {
    for (size_t at = 0; at < answer.outcomes.size(); ++at) {
      probabilities[answer.name][answer.outcomes[at]] = answer.probabilities[at];
    }
  }
  const ReportJson execution = {{"requests", mode == kSeparate ? answers.size() : 1},
                                {"branches", answers.size()},
                                {"batched", mode == kBatched},
                                {"prompt_tokens", sample.result.prompt_tokens}};
  return {{"seconds", sample.seconds}, {"execution", execution}, {"probabilities", std::move(probabilities)}};
}

ReportJson json_of(const FieldsResult& input) {
  ReportJson entry = {{"input", input.input},
                      {"fields", input.fields},
                      {"median_seconds", nullptr},
                      {"total_speedup", nullptr},
                      {"batching_only_speedup", nullptr},
                      {"samples", ReportJson::object()},
                      {"comparisons", ReportJson::array()},
                      {"error", input.error.empty() ? ReportJson() : ReportJson(input.error)}};
  if (input.repeats.empty()) return entry;
  const std::array<double, 3> medians = medians_of(input);
  for (const int mode : kModes) entry["median_seconds"][kModeNames[mode]] = medians[mode];
  entry["total_speedup"] = medians[kSeparate] / medians[kBatched];
  entry["batching_only_speedup"] = medians[kSerial] / medians[kBatched];
  for (size_t repeat = 0; repeat < input.repeats.size(); ++repeat) {
    const std::array<FieldSample, 3>& samples = input.repeats[repeat];
    for (const int mode : kModes) {
      entry["samples"][kModeNames[mode]].push_back(json_of(samples[mode], mode));
      if (mode == kSeparate) continue;
      Difference difference;
      difference.add(samples[mode].result, samples[kSeparate].result);
      entry["comparisons"].push_back({{"repeat", repeat},
                                      {"mode", kModeNames[mode]},
                                      {"max_logit_delta", difference.logit},
                                      {"max_probability_delta", difference.probability},
                                      {"all_winners_match", difference.winners_match}});
    }
  }
  return entry;
}

std::vector<std::string> cells_of(const FieldsResult& input, const std::array<double, 3>& medians) {
  Difference difference;
  for (const auto& repeat : input.repeats) {
    for (const int mode : {kSerial, kBatched}) difference.add(repeat[mode].result, repeat[kSeparate].result);
  }
  std::vector<std::string> cells = {input.input, fmt::to_string(input.fields)};
  for (const double seconds : medians) cells.push_back(fmt::format("{:.3f}", seconds));
  for (const int mode : {kSeparate, kSerial}) cells.push_back(fmt::format("{:.2f}", medians[mode] / medians[kBatched]));
  cells.push_back(fmt::format("{:.2g}", difference.probability));
  cells.emplace_back(difference.winners_match ? "yes" : "no");
  return cells;
}

}  // namespace

void compare_modes(int repeats, const std::function<FieldSample(FieldMode)>& run, FieldsResult& result) {
  for (const int mode : kModes) run(static_cast<FieldMode>(mode));
  for (int repeat = 0; repeat < repeats; ++repeat) {
    std::array order = kModes;
    std::ranges::rotate(order, order.begin() + repeat % 3);
    if (repeat % 2 == 1) std::ranges::reverse(order);
    std::array<FieldSample, 3> samples;
    for (const int mode : order) samples[mode] = run(static_cast<FieldMode>(mode));
    result.repeats.push_back(std::move(samples));
  }
}

ReportJson fields_json(const std::vector<FieldsResult>& inputs) {
  ReportJson results = ReportJson::array();
  for (const FieldsResult& input : inputs) results.push_back(json_of(input));
  return {{"results", std::move(results)}};
}

std::vector<ReportBlock> describe_fields(const std::vector<FieldsResult>& inputs) {
  ReportTable table{.title = "Median times",
                    .columns = {"Input", "Fields", "Separate s", "Serial s", "Batched s", "Speedup", "From batching",
                                "Largest change", "Same winners"}};
  ReportBars bars{.title = "Time to answer every question", .unit = "s"};
  std::vector<ReportBlock> blocks;
  for (const FieldsResult& input : inputs) {
    if (!input.error.empty()) {
      blocks.emplace_back(ReportNote{fmt::format("{}: not finished: {}", input.input, input.error), true});
    }
    if (input.repeats.empty()) continue;
    const std::array<double, 3> medians = medians_of(input);
    table.rows.push_back(cells_of(input, medians));
    for (const int mode : kModes) {
      bars.bars.emplace_back(input.input + ", " + std::array{"separate", "serial", "batched"}[mode], medians[mode]);
    }
  }
  if (table.rows.empty()) return blocks;
  blocks.insert(blocks.begin(), std::move(table));
  blocks.emplace_back(std::move(bars));
  return blocks;
}

}  // namespace headrace
