#include <fmt/ranges.h>

#include <algorithm>
#include <memory>

#include "headrace/base/file.h"
#include "headrace/base/log.h"
#include "headrace/base/terminal.h"
#include "headrace/base/url.h"
#include "headrace/cli/score.h"
#include "headrace/cli/setters.h"
#include "headrace/cli/summary.h"
#include "headrace/cli/table_flags.h"
#include "headrace/corpus/output/cell.h"
#include "headrace/corpus/output/export.h"
#include "headrace/corpus/output/job_record.h"
#include "headrace/corpus/output/reader.h"
#include "headrace/tasks/calibration.h"
#include "headrace/tasks/labels.h"

namespace headrace {
namespace {

constexpr size_t kFewLabels = 30;

struct Options {
  std::string labels;
  TextOptions table{.numbers_too = true};
  std::string save;
  bool json = false;
};

using Examples = std::vector<std::vector<Example>>;  // for each question

Job scoring_job(const Store& store) {
  std::optional<JobRecord> record = read_job_record(store);
  if (!record || record->job.settings["task"] != "score") {
    throw UsageError("{} is not an output folder of headrace score. Name the one given to -o.", store.location());
  }
  // Logits are stored before any temperature is applied.
  record->job.settings.erase("calibration");
  for (Job& earlier : record->earlier) {
    earlier.settings.erase("calibration");
    if (const std::vector<std::string> changes = differences(earlier, record->job); !changes.empty()) {
      throw UsageError("{} mixes rows of different settings: {}. Score the labelled rows into a new folder.",
                       store.location(), fmt::join(changes, "; "));
    }
  }
  return record->job;
}

Calibration without_temperatures(Job job) {
  Calibration calibration{
      .model = job.facts.contains("model_folder") ? job.facts["model_folder"] : job.settings["model"],
      .revision = job.settings["revision"],
      .method =
          method_of({.kind = JsonTree::Kind::text, .path = "the job's method", .string = job.settings["method"]})};
  for (const JsonTree names = parse_json_tree(job.settings["questions"]); const JsonTree& name : names.children) {
    calibration.questions.push_back(question_of(parse_json_tree(job.settings[question_setting(name.text())])));
    calibration.questions.back().name = name.text();
  }
  return calibration;
}

// The input's own table serves as it is, if it has labels.
std::string usual_column(const Job& job) {
  for (const char* setting : {"id_column", "column"}) {
    if (job.settings.contains(setting)) return job.settings.at(setting);
  }
  return "id";
}

Example example_of(const Json& row, const Question& question, const Label& label) {
  const Json* diagnostics = &row.at(question.name).at("diagnostics");
  if (question.type == QuestionType::independent) diagnostics = &diagnostics->at(question.criteria[label.branch].name);
  Example example{.truth = label.truth};
  for (const std::string& outcome : question.outcomes())
    example.logits.push_back(diagnostics->at("logits").at(outcome));
  return example;
}

Examples gather(const Store& store, const Questions& questions, const Options& options) {
  auto labels = read_labels(options.labels, options.table, questions);
  const size_t labelled = labels.size();
  Examples examples(questions.size());
  const OutputReader reader(store);
  reader.read(reader.schema(), [&](const std::shared_ptr<arrow::RecordBatch>& rows) {
    for (const Json& row : rows_json(*rows)) {
      if (!row.at("error").is_null()) continue;
      for (const char* column : {"id", "source"}) {
        if (!row.contains(column) || !row.at(column).is_string()) continue;
        const auto found = labels.extract(std::string(trim(row.at(column).get_ref<const std::string&>())));
        if (found.empty()) continue;
        for (const Label& label : found.mapped()) {
          examples[label.question].push_back(example_of(row, questions[label.question], label));
        }
        break;
      }
    }
  });
  if (labelled == 0) throw UsageError("every cell for a label in {} is empty.", options.labels);
  if (labels.empty()) return examples;
  const std::string one = fmt::format("{:.80}", spell_json(labels.begin()->first));
  if (labels.size() == labelled) {
    throw UsageError("{} has no answers for the labelled rows, such as {}. Give --column the one with ids or texts.",
                     store.location(), one);
  }
  log::warn("Left out {} with no answers in {}, such as {}.", count_of(std::ssize(labels), "labelled row"),
            store.location(), one);
  return examples;
}

void warn_of_doubts(const std::string& name, size_t labels, const Fit& fit) {
  if (fit.temperature == kLeastTemperature) {
    log::warn("{} has hardly a wrong answer, so its temperature is the lowest allowed. Label harder rows.", name);
  } else if (fit.temperature == kMostTemperature) {
    log::warn("{} is answered no better than by chance, so its temperature is the highest allowed.", name);
  } else if (labels < kFewLabels) {
    log::warn("{} has only {}, so its temperature is rough.", name, count_of(static_cast<int64_t>(labels), "label"));
  }
}

// Returns where to save, if anywhere.
std::optional<ExportTarget> check_call(const Options& options, const std::string& folder) {
  if (options.labels.empty()) throw UsageError("calibrate needs --labels, a table of the right answers.");
  if (options.save.empty()) return std::nullopt;
  if (std::error_code missing;
      options.save == options.labels || fs::equivalent(plain_name(options.save), plain_name(options.labels), missing)) {
    throw UsageError("--save would replace the labels {}. Give it another name.", options.labels);
  }
  return check_export(folder, options.save, "jsonl");  // a plain file, and not among the parts
}

int run(Options options, const std::string& folder) {
  const std::optional<ExportTarget> saved = check_call(options, folder);
  const std::unique_ptr<Store> store = open_store(folder);
  const Job job = scoring_job(*store);
  Calibration calibration = without_temperatures(job);
  if (options.table.column.empty()) options.table.column = usual_column(job);
  const Examples examples = gather(*store, calibration.questions, options);

  constexpr auto kLine = "{:<20} {:>7} {:>9} {:>12} {:>16} {:>15}\n";
  std::string table =
      fmt::format(kLine, "question", "labels", "accuracy", "temperature", "log loss before", "log loss after");
  Members report;
  for (size_t at = 0; at < examples.size(); ++at) {
    const std::string& name = calibration.questions[at].name;
    if (examples[at].empty()) {
      log::warn("{} has no labels, so it gets no temperature.", name);
      continue;
    }
    const Fit fit = fit_temperature(examples[at]);
    warn_of_doubts(name, examples[at].size(), fit);
    calibration.temperatures[name] = fit.temperature;
    const auto shown = [](double number) { return fmt::format("{:.3f}", number); };
    table += fmt::format(kLine, name, examples[at].size(), shown(fit.accuracy), shown(fit.temperature),
                         shown(fit.log_loss_before), shown(fit.log_loss_after));
    report.push_back({name, Members{{"labels", std::ssize(examples[at])},
                                    {"accuracy", fit.accuracy},
                                    {"temperature", fit.temperature},
                                    {"log_loss_before", fit.log_loss_before},
                                    {"log_loss_after", fit.log_loss_after}}});
  }
  if (saved) {
    make_folders(saved->path.parent_path());
    write_file_atomically(saved->path, spell_calibration(calibration));
    deliver_export(*saved);
    log::info("Wrote {}, for headrace score --calibration.", options.save);
  }
  print_result(options.json ? spell_json(Members{{"questions", report}}) + '\n' : table);
  return kDoneStatus;
}

}  // namespace

Command calibrate_command() {
  const auto options = std::make_shared<Options>();
  std::vector<Flag> labels = {
      {"labels", "FILE", "A table with a column of right answers for each question", set_name(options->labels)},
      {"column", "NAME", "Its column of rows' ids or texts (the job's --id-column or --column, or else id)",
       set_name(options->table.column)}};
  return {.name = "calibrate",
          .summary = "Check a folder of scores against labels, and fit a temperature for each question",
          .operands = "FOLDER",
          .details = "Example:\n  headrace calibrate answers --labels labels.csv --save calibration.json\n",
          .groups = {table_flags(options->table, std::move(labels)),
                     {"Output",
                      {{"save", "FILE", "Write the temperatures here", set_name(options->save)},
                       {"json", "", "Print one JSON object", set_switch(options->json)}}}},
          .run = [options](const std::vector<std::string>& operands) { return run(*options, operands[0]); }};
}

}  // namespace headrace
