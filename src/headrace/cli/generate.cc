#include "headrace/cli/generate.h"

#include <memory>

#include "headrace/base/system.h"
#include "headrace/base/terminal.h"
#include "headrace/cli/chat_flags.h"
#include "headrace/cli/load_engine.h"
#include "headrace/cli/print_row.h"
#include "headrace/cli/setters.h"
#include "headrace/cli/table_flags.h"
#include "headrace/cli/visual_flags.h"
#include "headrace/tasks/generate.h"

namespace headrace {
namespace {

struct Options {
  JobOptions job{.search = {.max_new_tokens = kUsualNewTokens}};
  ChatFlags chat;
  VisualOptions visual;
  TextOptions input;
  std::vector<std::string> image_columns;
  std::vector<std::string> audio_columns;
  MediaAccess access = {.any_local = true};
  bool raw = false;
  bool no_reuse = false;
};

FlagGroup prompt_flags(Options& options) {
  FlagGroup group = chat_flags(options.chat, "What to ask. {name} stands for a column, and {{ for a brace");
  group.flags.push_back(
      {"raw", "", "Continue the prompt as it stands, with no chat format: for base models", set_switch(options.raw)});
  return group;
}

FlagGroup input_flags(Options& options) {
  return table_flags(options.input,
                     {{"image-column", "NAME", "A column of images or videos, or of their paths. Repeat it for more",
                       add_name(options.image_columns), 0, true},
                      {"audio-column", "NAME", "The same for recordings, with a model that hears",
                       add_name(options.audio_columns), 0, true},
                      {"no-reuse", "", "Run every row, even if an equal one is done", set_switch(options.no_reuse)}});
}

FlagGroup media_flags(Options& options) {
  MediaAccess& access = options.access;
  FlagGroup group = visual_flags(options.visual);
  group.flags.push_back(
      {"allow-media-urls", "", "Fetch any http(s) URL that a batch file names", set_switch(access.fetch_urls)});
  group.flags.push_back({"allowed-media-domains", "HOST", "Fetch them only from this host. Repeat it for more",
                         add_media_host(access.hosts), 0, true});
  return group;
}

std::vector<FlagGroup> shared_flags(JobOptions& job) {
  return job_flags(
      job,
      {{"model", fmt::format("A Hugging Face name, name@revision or a folder ({}, or with images {})",
                             kDefaultChatModel, kDefaultVisionModel)},
       {"max-new-tokens", kNewTokensHelp},
       {"export", "After the run, write the table back with its results, as .csv, .tsv, .jsonl, .parquet or .txt"},
       {"export-format", "csv, tsv, jsonl, parquet, txt, or openai for a batch's output (the extension of --export)"},
       {"workers", "Threads that tokenize text and decode media (one for every four of --threads)"}});
}

// A prompt that needs nothing of a table is the only row.
std::vector<std::string> choose_inputs(Options& options, const std::vector<std::string>& operands) {
  const auto& media = options.audio_columns.empty() ? options.image_columns : options.audio_columns;
  PromptOptions& prompt = options.input.prompt.emplace(PromptOptions{.media_columns = media, .raw = options.raw});
  if (options.chat.prompt) prompt.text.emplace(*options.chat.prompt);
  if (prompt.text && prompt.text->names().empty() && prompt.media_columns.empty()) {
    if (!operands.empty()) {
      throw UsageError(
          "the prompt names no column of {}, so every row would be asked the same. Write {{name}} where a cell goes, "
          "as "
          "in --prompt 'Summarise: {{text}}', and put the prompt in quotes.",
          operands[0]);
    }
    options.input.text = prompt.text->fill({});
    prompt.text.reset();
    return {};
  }
  if (!operands.empty()) return operands;
  if (input_is_terminal()) {
    throw UsageError("generate needs a file, rows piped to it, or a --prompt that names no column. {}",
                     prompt.text ? kBraceHint : "See headrace generate --help.");
  }
  return {"-"};
}

std::map<std::string, std::string> generation_settings(const Options& options) {
  const bool by_place = options.job.source.id_column.empty() && options.input.ids != RowIds::text;
  std::map<std::string, std::string> settings = {
      {"task", "generate"},
      {"raw", options.raw ? "true" : ""},
      {"image_columns", ascii_lower(fmt::to_string(fmt::join(options.image_columns, ", ")))},
      {"audio_columns", ascii_lower(fmt::to_string(fmt::join(options.audio_columns, ", ")))},
      {"equal_rows", by_place ? "kept apart" : "merged"}};
  settings.merge(chat_settings(options.chat));
  settings.merge(visual_settings(options.visual));
  return settings;
}

void add_generation_summary(Summary& summary) {
  summary.fate_of_duplicates = "run once";
  add_token_summary(summary);
  if (const auto empty = summary.extra<int64_t>("rows_empty"); empty > 0) {
    summary.notes.push_back(fmt::format("Rows that have no result because their cells are empty: {}.", empty));
  }
}

// It must not throw. If the terminal is gone, the run hears of it by a hang-up.
void show_text(const std::string& text, const std::vector<ChosenToken>& /*tokens*/) {
  try {
    print_result(printable_text(text, true));
  } catch (const Error&) {
    return;
  }
}

int run(Options options, const std::vector<std::string>& operands, const JobRunner& runner) {
  const JobOptions& job = options.job;
  const bool has_images = !options.image_columns.empty();
  if (options.raw && (has_images || options.chat.system)) {
    throw UsageError("--raw has no chat format, so it cannot go with {}.", has_images ? "--image-column" : "--system");
  }
  const bool listens = !options.audio_columns.empty();
  if (listens && (has_images || options.raw)) {
    throw UsageError("--audio-column cannot go with --raw or --image-column. A batch file's messages can mix media.");
  }
  const std::vector<std::string> inputs = choose_inputs(options, operands);
  options.input.ids = choose_ids(job, options.no_reuse);
  options.input.folder = job.output.folder;

  const bool alone = options.input.text.has_value();
  const bool streamed = alone && options.input.ids == RowIds::place && !job.json && output_is_terminal();
  GenerateOptions generate{.request = chat_request(options.chat, job, options.visual),
                           .system = options.chat.system,
                           .raw = options.raw,
                           .listens = listens,
                           .access = options.access};
  generate.access.fetch_urls |= !options.access.hosts.empty();
  if (generate.access.fetch_urls && job.server.used()) {
    throw UsageError(
        "a server fetches a batch file's URLs itself, so the flags that allow them are to be given to it.");
  }
  if (streamed) generate.stream = show_text;
  const bool needs_sight = has_images || options.visual.fps || options.visual.max_frames ||
                           options.visual.max_pixels > 0 || options.visual.skip_similar > 0 ||
                           options.visual.no_tiles || options.visual.no_sound;
  const auto fit_to_model = [&](const std::filesystem::path& folder) {
    check_chat_format(options.chat, folder);
    return std::map<std::string, std::string>();
  };
  const auto make_task = [&](Backend& backend, Workers& workers, int batch) {
    if (listens) require_hearing("--audio-column", backend.abilities());
    if (needs_sight) generate.frames = frames_for(options.visual, backend.abilities());
    const int threads = job.threads > 0 ? job.threads : usable_cores();
    generate.most_media_rows = has_images || listens ? batch : std::max(most_visual_rows(threads), job.batch);
    return make_generate_task(backend, workers, generate);
  };
  const auto default_model = [&] {
    if (listens) require_hearing("--audio-column", {});  // no default model does
    return needs_sight ? kDefaultVisionModel : kDefaultChatModel;
  };
  const auto open = [&](const std::vector<std::string>& tables, const SourceOptions& source) {
    return open_text_source(tables, source, options.input);
  };
  const auto print = [&](const Value& text) {
    if (!streamed) print_text(text, alone);
  };
  return runner(job, {.inputs = inputs,
                      .settings = generation_settings(options),
                      .printed_column = "text",
                      .make_task = make_task,
                      .add_to_summary = add_generation_summary,
                      .default_model = default_model,
                      .open = open,
                      .print = print,
                      .added_columns = {"text", "reasoning", "finish_reason"},
                      .most_rows = has_images ? most_visual_rows : nullptr,
                      .show_progress = !streamed,
                      .fit_to_model = fit_to_model});
}

}  // namespace

Command generate_command(const JobRunner& runner) {
  const auto options = std::make_shared<Options>();
  std::vector<FlagGroup> groups = shared_flags(options->job);
  groups.insert(groups.begin(), {prompt_flags(*options), input_flags(*options), media_flags(*options)});
  return {
      .name = "generate",
      .summary = "Answer a prompt for each row of a table, or an OpenAI batch file",
      .operands = "[INPUT...]",
      .min_operands = 0,
      .max_operands = SIZE_MAX,
      .details =
          "An INPUT is a CSV, TSV, JSON lines, Parquet or text file, an OpenAI batch file, or a quoted\n"
          "pattern. With none, or -, standard input is read, unless the prompt names no column.\n\n"
          "Examples:\n"
          "  headrace generate --prompt 'Why is the sky blue?'\n"
          "  headrace generate reviews.parquet --prompt 'Summarise: {text}' -o summaries\n"
          "  headrace generate batch.jsonl -o out --export results.jsonl --export-format openai\n",
      .groups = std::move(groups),
      .takes_profile = true,
      .run = [options, runner](const std::vector<std::string>& operands) { return run(*options, operands, runner); }};
}

}  // namespace headrace
