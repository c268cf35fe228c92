#include <memory>
#include <nlohmann/json.hpp>

#include "headrace/cli/bench/commands.h"
#include "headrace/cli/bench/trial_findings.h"
#include "headrace/measure/field_modes.h"
#include "headrace/tasks/questions.h"

namespace headrace {
namespace {

constexpr int kMostRepeats = 1000;
constexpr int kMostInputs = 1000;

struct Options {
  ReportOptions report;
  int repeats = 6;
};

FieldSample run_once(Trial& trial, int place, FieldMode mode) {
  TrialRun run = trial.run(TrialRequest{.clients = {Client{RowPlaces{place}}},
                                        .flags = {{"separate", fmt::to_string(mode == FieldMode::separate)},
                                                  {"serial", fmt::to_string(mode == FieldMode::serial)}}});
  require_results(run);
  return {run.seconds, std::move(run.results[0])};
}

Report report_of(const Options& options, const JobCall& call, const TrialFacts& facts,
                 const std::vector<FieldsResult>& found) {
  Report report{.title = "Questions on a shared input",
                .clock =
                    "From opening and decoding the media to the probabilities, with the model loaded and every "
                    "cache of its own cold.",
                .facts = facts_of(call),
                .blocks = describe_fields(found)};
  report.facts.insert(report.facts.end(), {{"Model", facts.model},
                                           {"Revision", facts.revision},
                                           {"Precision", facts.precision},
                                           {"Encoder's precision", facts.encoder_precision},
                                           {"Threads", fmt::to_string(facts.threads)},
                                           {"Repeats", fmt::to_string(options.repeats)}});
  return report;
}

int run(const Options& options, const JobCall& call) {
  const std::optional<std::string> questions = flag_value(call, "questions");
  if (!questions) throw UsageError("bench fields needs --questions. See headrace bench fields --help.");
  check_trial(call, true);
  const int fields = static_cast<int>(read_questions(*questions).size());
  const Reporter reporter("bench-fields", options.report.folder, options.report.json);

  const TrialOptions rows{.rows = kMostInputs + 1};
  std::optional<Trial> trial;
  start_first(trial, call, rows);
  const TrialFacts facts = trial->facts();
  if (trial->rows() > kMostInputs) throw UsageError("there are over {} inputs. Give fewer, or --limit.", kMostInputs);

  Cases cases;
  std::vector<FieldsResult> found;
  for (int place = 0; place < std::ssize(facts.inputs) && !Cases::interrupted(); ++place) {
    FieldsResult& result = found.emplace_back(FieldsResult{.input = facts.inputs[place].id, .fields = fields});
    result.error = cases.attempt(result.input, [&] {
      if (!trial) trial.emplace(call, rows);
      compare_modes(options.repeats, [&](FieldMode mode) { return run_once(*trial, place, mode); }, result);
    });
    if (!result.error.empty()) trial.reset();
    if (cases.worth_reporting()) reporter.update(report_of(options, call, facts, found), fields_json(found));
  }
  const int status = cases.status(false);
  reporter.finish(report_of(options, call, facts, found), fields_json(found), Cases::interrupted());
  return status;
}

}  // namespace

// It is score with other flags around it.
Command bench_fields_command() {
  const auto options = std::make_shared<Options>();
  const FlagGroup own = {"Comparison",
                         {{"repeats", "N", "Timings of each mode (6)", set_number(options->repeats, 1, kMostRepeats)}}};
  const Command jobs = around_jobs({.name = "bench", .groups = {own, report_flags(options->report)}},
                                   [options](const JobCall& call) { return run(*options, call); });
  Command command = *std::ranges::find(jobs.subcommands, "bench score", &Command::name);
  std::erase_if(command.groups,
                [](const FlagGroup& group) { return std::ranges::count(group.flags, "endpoint", &Flag::name) > 0; });
  for (FlagGroup& group : command.groups) {
    std::erase_if(group.flags, [](const Flag& flag) {
      return flag.name == "request" || flag.name == "separate" || flag.name == "serial" || flag.name == "text";
    });
  }
  command.name = "bench fields";
  command.summary = "Compare separate questions with those that share one reading of a video";
  command.operands = "MEDIA...";
  command.min_operands = 1;
  command.details = "Example:\n  headrace bench fields clip.mp4 --questions questions.json --repeats 6\n";
  return command;
}

}  // namespace headrace
