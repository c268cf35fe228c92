#include "headrace/measure/tune/findings_text.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

namespace headrace {
namespace {

std::vector<std::string> describe_winner(const Findings& findings, const TunePlan& plan, const TuneContext& context) {
  const TuneCandidate& winner = findings.candidates[*findings.chosen];
  const Speedup& speed = *winner.held_out_speedup;
  const Quality all = overall_quality(findings, *findings.chosen);
  std::vector<std::string> lines = {
      fmt::format("Chosen: {}", spell_settings(winner.settings)),
      fmt::format("It is {:.2f}x as fast as the default ({:.2f} to {:.2f}), on {} rows that the search did not see.",
                  speed.ratio, speed.low, speed.high, findings.held_out_rows),
      fmt::format("Its quality is {:.3f} of the default's on those rows and {:.3f} on all {}, and the floor is {}.",
                  winner.held_out_quality->ratio, all.ratio, all.rows, plan.floor),
      fmt::format("The measure is {}: {:.3f}, where the default has {:.3f}. The result changed in {} of the rows.",
                  context.measure, all.score, all.default_score, all.changed)};
  if (const double low = all.ratio - 2 * all.standard_error; low < plan.floor) {
    lines.push_back(fmt::format("So few rows cannot prove the floor: on others like them, expect {:.3f} to {:.3f}.",
                                low, all.ratio + 2 * all.standard_error));
  }
  return lines;
}

}  // namespace

std::string spell_settings(const TuneSettings& settings) {
  std::vector<std::string> words;
  for (const auto& [name, value] : settings) {
    words.push_back(value == "true" ? "--" + name : fmt::format("--{}{}{}", name, value == "false" ? '=' : ' ', value));
  }
  return words.empty() ? "the default" : fmt::to_string(fmt::join(words, " "));
}

bool is_bare_value(const std::string& value) {
  constexpr double kLargest = 1e15;
  double number = 0;
  std::from_chars(value.data(), value.data() + value.size(), number);
  const bool is_number = std::abs(number) < kLargest && fmt::to_string(number) == value && value != "-0";
  return is_number || value == "true" || value == "false";
}

std::string name_of(TuneVerdict verdict) {
  constexpr std::array kNames = {"out of time", "refused", "failed",      "rejected", "over memory",
                                 "no faster",   "passed",  "unconfirmed", "chosen"};
  return kNames.at(static_cast<size_t>(verdict));
}

std::string describe_candidate(const TuneCandidate& candidate) {
  std::string line = spell_settings(candidate.settings) + ": ";
  if (candidate.held_out_quality) {
    line += fmt::format("on the held-out rows {:.2f}x, quality {:.3f}, ", candidate.held_out_speedup->ratio,
                        candidate.held_out_quality->ratio);
  } else if (candidate.speedup) {
    line += fmt::format("{:.2f}x, quality {:.3f}, ", *candidate.speedup, candidate.quality->ratio);
  }
  return line + name_of(candidate.verdict) + (candidate.reason.empty() ? "" : " (" + candidate.reason + ")");
}

std::vector<std::string> conclusion(const Findings& findings, const TunePlan& plan, const TuneContext& context) {
  switch (findings.ending) {
    case Findings::Ending::found:
      return describe_winner(findings, plan, context);
    case Findings::Ending::default_stays:
      return {
          fmt::format("Nothing beat the default beyond the noise with a quality of {} or more, so the default stays.",
                      plan.floor),
          fmt::format("The measure is {}. Timings varied by about {:.0f}%.", context.measure, 100 * findings.noise)};
    case Findings::Ending::nothing_fits:
      return {
          fmt::format("Nothing ran within {} MiB with a quality of {} or more; the default takes {} MiB. Raise "
                      "--max-memory, lower --min-quality or take a smaller model.",
                      *plan.max_memory >> 20, plan.floor, findings.candidates.front().peak_bytes >> 20)};
    case Findings::Ending::budget_too_small:
      return {
          fmt::format("A budget of {} s is too small to conclude anything on these rows. Try --budget {:.0f} or more.",
                      plan.budget, std::ceil(findings.budget_needed))};
    case Findings::Ending::interrupted:
      return {"Interrupted before anything was confirmed, so nothing is chosen."};
    case Findings::Ending::running:
      break;
  }
  return {"Nothing has been confirmed yet."};
}

Quality overall_quality(const Findings& findings, size_t candidate) {
  if (!findings.candidates[candidate].held_out_quality) return *findings.candidates[candidate].quality;
  return compare_quality(findings.candidates[candidate].rows, findings.candidates.front().rows);
}

std::vector<ChangedOutput> changed_outputs(const Findings& findings, size_t candidate, const TuneContext& context,
                                           size_t most) {
  const TuneCandidate& entry = findings.candidates[candidate];
  if (!entry.quality) return {};
  const std::vector<GradedRow>& usual = findings.candidates.front().rows;
  std::vector<size_t> changed;
  for (size_t at = 0; at < (entry.held_out_quality ? entry.rows.size() : entry.quality->rows); ++at) {
    if (entry.rows[at].result.shown() != usual[at].result.shown()) changed.push_back(at);
  }
  std::ranges::stable_sort(changed, {},
                           [&](size_t at) { return entry.rows[at].grade.earned - usual[at].grade.earned; });
  changed.resize(std::min(changed.size(), most));
  std::vector<ChangedOutput> outputs;
  outputs.reserve(changed.size());
  for (const size_t at : changed) {
    outputs.push_back({context.inputs[at].description, entry.rows[at].result.shown(), usual[at].result.shown()});
  }
  return outputs;
}

}  // namespace headrace
