#include "headrace/cli/score.h"

#include <algorithm>
#include <memory>

#include "headrace/base/file.h"
#include "headrace/base/log.h"
#include "headrace/base/terminal.h"
#include "headrace/cli/load_engine.h"
#include "headrace/cli/setters.h"
#include "headrace/cli/table_flags.h"
#include "headrace/cli/visual_flags.h"
#include "headrace/corpus/input/names.h"
#include "headrace/tasks/calibration.h"
#include "headrace/tasks/score.h"

namespace headrace {
namespace {

struct Options {
  JobOptions job{.source = {.kind = MediaKind::visual}};
  std::string questions;
  std::string request;
  std::optional<ScoreMethod> method;
  std::string calibration;
  bool separate = false;
  bool serial = false;
  bool audio = false;
  VisualOptions visual;
  TextOptions table;
};

// The one row of a request, whose task already has the state.
class RequestCorpus final : public Corpus {
 public:
  explicit RequestCorpus(const fs::path& file) : row_(Row{.id = file.filename()}) {}

  std::optional<Row> next() override { return std::exchange(row_, std::nullopt); }
  [[nodiscard]] std::optional<int64_t> estimated_rows() const override { return 1; }
  [[nodiscard]] int64_t skipped_files() const override { return 0; }
  [[nodiscard]] std::set<std::string> roots() const override { return {}; }
  void resume(IdSet /*ids*/, std::set<std::string> /*known_roots*/) override {}
  void recheck_error(std::string_view /*id*/, bool /*withdrawn*/) override {}
  [[nodiscard]] std::vector<std::string> mended_places() const override { return {}; }

 private:
  std::optional<Row> row_;
};

// JSON lines and Parquet may hold either, and hold media unless a flag says otherwise.
bool reads_text(const TextOptions& table, const std::vector<std::string>& inputs) {
  const auto is_text = [](const std::string& input) {
    return input == "-" || has_extension(input, "csv") || has_extension(input, "tsv") || has_extension(input, "txt");
  };
  return !table.column.empty() || table.text || table.format || std::ranges::any_of(inputs, is_text);
}

void check_call(const Options& options, const std::vector<std::string>& inputs) {
  const JobOptions& job = options.job;
  if (options.questions.empty() == options.request.empty()) {
    throw UsageError("score needs either --questions and an INPUT, or --request. See headrace score --help.");
  }
  if (job.search.beam > 1 || job.search.max_new_tokens || job.search.temperature > 0) {
    throw UsageError(
        "score generates nothing, so it takes no --beam, --max-new-tokens or --temperature. For temperatures on its "
        "probabilities, see --calibration.");
  }
  if (options.audio && (!options.request.empty() || reads_text(options.table, inputs))) {
    throw UsageError("--audio is for an INPUT of recordings. In a request, list them under state.audio.");
  }
  const bool has_rows = !inputs.empty() || options.table.text;
  if (!options.request.empty()) {
    if (!has_rows && options.table.column.empty() && job.output.folder.empty() && job.export_path.empty()) return;
    throw UsageError("--request holds its own input and prints its answers. For an INPUT or -o, use --questions.");
  }
  if (inputs.empty() != options.table.text.has_value())
    throw UsageError("--questions needs either an INPUT or --text.");
}

ScoreState local_state(ScoreRequest& request, const fs::path& file) {
  try {
    for (const NamedMedia& media : request.media) {
      if (is_web_url(media.url)) throw RowError("{} is on the web. Download it, and give its path.", media.key);
    }
    ScoreState state = resolve_state(request, {.any_local = true, .relative_to = file.parent_path()});
    for (const StateMedia& media : state.media) {
      const auto* range = std::get_if<FileRange>(&media.media.bytes);
      if (std::error_code missing; range == nullptr || fs::is_regular_file(range->path, missing)) continue;
      throw RowError("{}: there is no file {}. Paths are relative to the request.", media.key, range->path.string());
    }
    return state;
  } catch (const RowError& error) {
    throw UsageError("{}: {}", file.string(), error.what());
  }
}

// Returns the check that is left for when the model is known.
std::function<void(const Job&)> calibrate(const Options& options, ScoreOptions& score) {
  const Calibration calibration = read_calibration(options.calibration);
  const std::string name = "--calibration " + options.calibration;
  score.method = options.method.value_or(calibration.method);
  try {
    score.temperatures = temperatures_for(calibration, score.questions, score.method);
  } catch (const UsageError& error) {
    throw UsageError("{} {} Fit another with headrace calibrate.", name, error.what());
  }
  for (const Question& question : score.questions) {
    if (!score.temperatures.contains(question.name)) log::warn("{} leaves \"{}\" as it is.", name, question.name);
  }
  return [name, calibration](const Job& job) {
    if (job.settings.at("revision") == calibration.revision) return;
    throw UsageError("{} was fitted for another model: {}, at revision {}. Use that, or fit another.", name,
                     calibration.model, calibration.revision);
  };
}

std::map<std::string, std::string> score_settings(const Options& options, const ScoreOptions& score, bool sees) {
  std::map<std::string, std::string> settings = visual_settings(options.visual);
  std::vector<std::string> names;
  for (const Question& question : score.questions) {
    names.push_back(question.name);
    settings[question_setting(question.name)] = spell_json(member_of(question).value);
  }
  Members temperatures;
  for (const auto& [name, temperature] : score.temperatures) temperatures.push_back({name, temperature});
  settings.insert({{"task", "score"},
                   {"method", std::string(name_of(score.method))},
                   {"questions", spell_json(names)},
                   {"calibration", temperatures.empty() ? "" : spell_json(temperatures)},
                   {"input", options.audio ? "recordings"
                             : sees        ? "videos and images"
                                           : "text"},
                   {"column", ascii_lower(options.table.column)},
                   {"media_column", options.job.source.media_column}});
  return settings;
}

void add_score_summary(Summary& summary) {
  summary.fate_of_duplicates = "scored once";
  if (const auto low = summary.extra<int64_t>("low_mass_branches"); low > 0) {
    summary.notes.push_back(
        fmt::format("In {} of {}, allowed_token_mass is under {}: the model may not have understood the question.", low,
                    count_of(summary.extra<int64_t>("branches"), "answer"), kLowMass));
  }
}

int run(Options options, const std::vector<std::string>& inputs, const JobRunner& runner) {
  check_call(options, inputs);
  ScoreOptions score{.method = options.method.value_or(kDefaultScoreMethod),
                     .listens = options.audio,
                     .chat = {.reuse = !options.separate, .serial_branches = options.serial},
                     .separately = options.separate};
  set_detail(options.visual, score.chat);
  JobPlan plan{.inputs = inputs, .add_to_summary = add_score_summary};
  bool sees = !reads_text(options.table, inputs);
  bool hears = options.audio;
  bool needs_sight = sees && !hears;
  if (hears) options.job.source.kind = MediaKind::speech;
  if (options.request.empty()) {
    score.questions = read_questions(options.questions);
  } else {
    ScoreRequest request = read_request(options.request);
    sees = !request.media.empty();
    hears = std::ranges::any_of(request.media, &NamedMedia::sound);
    needs_sight = !std::ranges::all_of(request.media, &NamedMedia::sound);
    score.questions = request.questions;
    score.state = local_state(request, options.request);
    plan.open = [&](const auto&, const auto&) { return std::make_unique<RequestCorpus>(options.request); };
  }
  if (!score.state || options.job.json) check_column_names(score.questions, !sees);
  if (!score.state && !sees) {
    options.table.ids = choose_ids(options.job, false);
    options.table.folder = options.job.output.folder;
    plan.open = [&](const auto& tables, const auto& source) { return open_text_source(tables, source, options.table); };
  }
  if (!options.calibration.empty()) plan.check_model = calibrate(options, score);

  plan.settings = score_settings(options, score, sees);
  const char* audio = options.audio ? "--audio" : "state.audio";
  plan.default_model = [=] {
    if (hears) require_hearing(audio, {});  // no default model does
    return sees ? kDefaultVisionModel : kDefaultChatModel;
  };
  if (sees) plan.most_rows = most_visual_rows;
  plan.make_task = [&](Backend& backend, Workers& workers, int /*batch*/) {
    if (hears) require_hearing(audio, backend.abilities());
    if (sees) score.frames = needs_sight ? frames_for(options.visual, backend.abilities()) : FrameChoice{0, 0};
    return make_score_task(backend, workers, score);
  };
  plan.print_record = [&](std::string_view /*id*/, const Record& record) {
    Members reply = reply_of(record, score.questions);
    if (!score.state) reply.insert(reply.begin(), Member{"id", record.id});
    print_result(spell_json(reply, score.state ? 2 : -1) + '\n');
  };
  return runner(options.job, plan);
}

FlagGroup question_flags(Options& options) {
  const auto set_method = [&options](const std::string& value) {
    options.method = parse_choice<ScoreMethod>(
        value, {{"letters", ScoreMethod::letters}, {"values", ScoreMethod::values}, {"words", ScoreMethod::words}});
  };
  return {
      "Questions",
      {
          {"questions", "FILE", "The questions to ask of every row, as JSON", set_name(options.questions)},
          {"request", "FILE", "One state and its questions, in place of any INPUT", set_name(options.request)},
          {"method", "METHOD",
           fmt::format("letters, values or words (that of --calibration, or else {})", name_of(kDefaultScoreMethod)),
           set_method},
          {"calibration", "FILE", "Temperatures from headrace calibrate", set_name(options.calibration)},
          {"separate", "", "Ask each question in a request of its own, as a baseline for speed",
           set_switch(options.separate)},
          {"serial", "", "Share the input, but answer one question at a time, as another baseline",
           set_switch(options.serial)},
      }};
}

}  // namespace

Command score_command(const JobRunner& runner) {
  const auto options = std::make_shared<Options>();
  FlagGroup visual = visual_flags(options->visual);
  visual.flags.push_back({"media-column", "NAME", "The column or key that holds the video or image",
                          set_name(options->job.source.media_column)});
  visual.flags.push_back({"audio", "", "The INPUT holds recordings, as for transcribe, for a model that hears",
                          set_switch(options->audio)});
  const FlagGroup table = table_flags(
      options->table, {{"column", "NAME", "The column or key of text to ask about", set_name(options->table.column)},
                       {"text", "TEXT", "Ask about this, in place of any INPUT", set_text(options->table.text)}});
  const std::string unused = "Not used: nothing is generated";
  std::vector<FlagGroup> groups = job_flags(
      options->job, {{"model", fmt::format("A Hugging Face name, name@revision or a folder ({}, or for text {})",
                                           kDefaultVisionModel, kDefaultChatModel)},
                     {"export", "After the run, write the rows and their answers as .csv, .jsonl or .parquet"},
                     {"export-format", "csv, tsv, jsonl or parquet (the extension of --export)"},
                     {"beam", unused},
                     {"max-new-tokens", unused},
                     {"temperature", unused},
                     {"seed", unused}});
  for (FlagGroup& group : groups)
    std::erase_if(group.flags, [](const Flag& flag) { return flag.name == "vocabulary"; });
  groups.insert(groups.begin(), {question_flags(*options), visual, table});
  return {.name = "score",
          .summary = "Answer typed questions about videos, images, recordings or texts, with probabilities",
          .operands = "[INPUT...]",
          .min_operands = 0,
          .max_operands = SIZE_MAX,
          .details =
              "An INPUT is as for caption or, with --column, as for translate. A file of questions is like\n"
              "  {\"outdoors\": {\"type\": \"boolean\", \"instructions\": \"Is this outdoors?\"}}\n\n"
              "Examples:\n"
              "  headrace score clips/ --questions questions.json -o answers\n"
              "  headrace score reviews.csv --column text --questions questions.json --export answers.csv\n"
              "  headrace score --request request.json\n",
          .groups = std::move(groups),
          .takes_profile = true,
          .run = [options, runner](const std::vector<std::string>& inputs) { return run(*options, inputs, runner); }};
}

}  // namespace headrace
