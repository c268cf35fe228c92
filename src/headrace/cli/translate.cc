#include "headrace/cli/translate.h"

#include <memory>

#include "headrace/base/terminal.h"
#include "headrace/cli/print_row.h"
#include "headrace/cli/setters.h"
#include "headrace/cli/table_flags.h"
#include "headrace/corpus/tables/text_source.h"
#include "headrace/remote/default_model.h"
#include "headrace/tasks/translate.h"
#include "headrace/text/language_tags.h"

namespace headrace {
namespace {

// 30,000 to 60,000 product titles.
constexpr size_t kReuseBytes = 16 << 20;
// Rows of text are small, and many need no place in the engine: they are empty, or wait for an equal one.
constexpr int kBatchesInFlight = 8;

struct Options {
  JobOptions job;
  TextOptions input;
  TranslationOptions translation;
  bool no_reuse = false;
};

FlagGroup translation_flags(Options& options) {
  TranslationOptions& translation = options.translation;
  std::vector<Flag> flags = {
      {"from", "LANGUAGE", "The language of the text, as a code or an English name", set_name(translation.from)},
      {"to", "LANGUAGE", "The language to translate into", set_name(translation.to)},
      {"no-reuse", "", "Translate every row, even if an equal one is done", set_switch(options.no_reuse)},
  };
  add_length_flags(translation, flags);
  return {"Translation", std::move(flags)};
}

FlagGroup input_flags(TextOptions& input) {
  return table_flags(input,
                     {{"column", "NAME", "The column or key to translate (the only one)", set_name(input.column)},
                      {"text", "TEXT", "Translate this, in place of any INPUT", set_text(input.text)}});
}

std::vector<FlagGroup> shared_flags(JobOptions& job) {
  const std::map<std::string, std::string> help = {
      {"export", "After the run, write the table back with its translations, as .csv, .tsv, .jsonl, .parquet or .txt"},
      {"export-format", "csv, tsv, jsonl, parquet or txt (the extension of --export)"},
      {"workers", "Threads that split and tokenize text (one for every four of --threads)"},
      {"batch", "The most sentences in the model at once (chosen from the cores and the memory)"}};
  return job_flags(job, help);
}

std::vector<std::string> choose_inputs(const TextOptions& input, const std::vector<std::string>& operands) {
  if (input.text && !operands.empty()) {
    throw UsageError("--text is in place of an input, but {} was given too. Put a text of several words in quotes.",
                     operands[0]);
  }
  if (input.text || !operands.empty()) return operands;
  if (input_is_terminal()) {
    throw UsageError("translate needs a file, --text, or lines piped to it. See headrace translate --help.");
  }
  return {"-"};
}

// What is not a language stays as it is, for the model to refuse with the nearest names that it has.
std::string as_tag(const std::string& language) { return language_tag(language).value_or(language); }

std::map<std::string, std::string> translation_settings(const Options& options) {
  const TranslationOptions& translation = options.translation;
  const bool by_place = options.job.source.id_column.empty() && options.input.ids != RowIds::text;
  return {{"task", "translate"},
          {"from", as_tag(translation.from)},
          {"to", as_tag(translation.to)},
          {"length_extra", translation.length_extra ? fmt::to_string(*translation.length_extra) : ""},
          {"length_min", fmt::to_string(translation.length_min)},
          {"column", ascii_lower(options.input.column)},
          {"equal_rows", by_place ? "kept apart" : "merged"}};
}

void add_translation_summary(Summary& summary) {
  summary.fate_of_duplicates = "translated once";
  const auto sentences = summary.extra<int64_t>("sentences");
  const auto reused = summary.extra<int64_t>("rows_reused");
  if (sentences == 0) return;
  summary.notes.push_back(fmt::format("{}, at {:.1f} a second.{}", count_of(sentences, "sentence"),
                                      static_cast<double>(sentences) / summary.stats.elapsed_s,
                                      reused > 0 ? fmt::format(" Rows that reused an equal one's: {}.", reused) : ""));
}

int run(Options options, const std::vector<std::string>& operands, const JobRunner& runner) {
  const TranslationOptions& translation = options.translation;
  check_length_flags(translation);
  limit_script(options.job, translation.to);
  const std::vector<std::string> inputs = choose_inputs(options.input, operands);
  options.input.ids = choose_ids(options.job, options.no_reuse);
  options.input.folder = options.job.output.folder;

  // Where equal rows share an id, only one of them reaches the task.
  const bool merged = options.input.ids == RowIds::text && options.job.source.id_column.empty();
  const auto make_task = [&](Backend& backend, Workers& workers, int batch) {
    return make_translate_task(backend, workers,
                               {.request = {.search = options.job.search, .translation = translation},
                                .spare_sentences = 2 * batch,
                                .reuse_bytes = options.no_reuse || merged ? 0 : kReuseBytes});
  };
  const auto default_model = [&] { return default_translation_model(translation.from, translation.to); };
  const auto open = [&](const std::vector<std::string>& tables, const SourceOptions& source) {
    return open_text_source(tables, source, options.input);
  };
  const auto print = [&](const Value& result) { print_text(result, options.input.text.has_value()); };
  return runner(options.job, {.inputs = inputs,
                              .settings = translation_settings(options),
                              .printed_column = "translation",
                              .make_task = make_task,
                              .add_to_summary = add_translation_summary,
                              .default_model = default_model,
                              .open = open,
                              .print = print,
                              .added_columns = {"translation"},
                              .batches_in_flight = kBatchesInFlight});
}

}  // namespace

Command translate_command(const JobRunner& runner) {
  const auto options = std::make_shared<Options>();
  std::vector<FlagGroup> groups = shared_flags(options->job);
  groups.insert(groups.begin(), {translation_flags(*options), input_flags(options->input)});
  return {
      .name = "translate",
      .summary = "Translate a column of a table, or lines of text",
      .operands = "[INPUT...]",
      .min_operands = 0,
      .max_operands = SIZE_MAX,
      .details =
          "An INPUT is a CSV, TSV, JSON lines, Parquet or text file, or a quoted pattern. With none, or -,\n"
          "standard input is read.\n\n"
          "Examples:\n"
          "  headrace translate --text 'Good morning.' --from en --to de\n"
          "  headrace translate products.csv --column title --from en --to zh -o titles --export titles.csv\n",
      .groups = std::move(groups),
      .takes_profile = true,
      .run = [options, runner](const std::vector<std::string>& operands) { return run(*options, operands, runner); }};
}

}  // namespace headrace
