#include "headrace/cli/transcribe.h"

#include <memory>

#include "headrace/cli/load_engine.h"
#include "headrace/cli/setters.h"
#include "headrace/pipeline/progress.h"
#include "headrace/tasks/transcribe.h"
#include "headrace/text/error_rate.h"
#include "headrace/text/languages.h"

namespace headrace {
namespace {

struct Options {
  JobOptions job{.model = kDefaultSpeechModel};
  SpeechOptions speech;
};

Choices<SpeechTask> speech_tasks() {
  return {{"transcribe", SpeechTask::transcribe}, {"translate", SpeechTask::translate}};
}

Choices<Timestamps> timestamp_kinds() {
  return {{"none", Timestamps::none}, {"segment", Timestamps::segment}, {"word", Timestamps::word}};
}

template <class Value>
std::string choice_name(const Choices<Value>& choices, Value value) {
  return std::ranges::find(choices, value, &Choices<Value>::value_type::second)->first;
}

Setter set_language(std::string& code) {
  return [&code](const std::string& value) {
    if (ascii_lower(value) == "auto") return;
    code = whisper_language_code(value).value_or("");
    if (!code.empty()) return;
    const std::vector<std::string> nearest = nearest_whisper_languages(value);
    throw UsageError("must be a language that Whisper knows, such as en or German, or auto, not \"{}\".{}", value,
                     nearest.empty() ? "" : fmt::format(" Did you mean {}?", fmt::join(nearest, " or ")));
  };
}

FlagGroup speech_flags(Options& options) {
  SpeechOptions& speech = options.speech;
  SourceOptions& source = options.job.source;
  return {"Speech",
          {
              {"language", "LANGUAGE", "What is spoken, as a code or an English name (auto: detect it for each row)",
               set_language(speech.language)},
              {"task", "TASK", "transcribe (the default), or translate into English",
               set_choice(speech.task, speech_tasks())},
              {"timestamps", "KIND", "none (the default), segment or word",
               set_choice(speech.timestamps, timestamp_kinds())},
              {"prompt", "TEXT", "Text that comes before the speech, to set its style and spelling",
               set_text(speech.prompt)},
              {"hotwords", "TEXT", "Names and terms to listen for", set_text(speech.hotwords)},
              {"no-fallback", "", "Never decode again, warmer, when a result looks wrong",
               set_choice(speech.fallback, {{"true", false}, {"false", true}})},
              {"audio-column", "NAME", "The column or key that holds the audio", set_name(source.media_column)},
              {"reference-column", "NAME", "The column or key that holds a transcript to score against",
               set_name(source.reference_column)},
          }};
}

FlagGroup window_flags(FittedWindow& window) {
  constexpr double kMostSeconds = kPieceSeconds;
  constexpr double kLeastLogprob = -100;
  return {"Fitted window",
          {
              {"window-extra", "SECONDS", "Encode each clip and this much silence, which is quicker (all 30 s)",
               set_number(window.extra_seconds, 0.0, kMostSeconds)},
              {"window-min", "SECONDS", "With --window-extra, never encode less than this (0)",
               set_number(window.least_seconds, 0.0, kMostSeconds)},
              {"window-doubt", "LOGPROB",
               fmt::format("Use the full window after all if the mean log-probability is lower ({})", window.doubt),
               set_number(window.doubt, kLeastLogprob, 0.0)},
          }};
}

std::map<std::string, std::string> speech_settings(const Options& options) {
  const SpeechOptions& speech = options.speech;
  const FittedWindow& window = speech.window;
  const auto if_fitted = [&](double value) { return window.extra_seconds ? fmt::to_string(value) : ""; };
  return {{"task", "transcribe"},
          {"speech_task", choice_name(speech_tasks(), speech.task)},
          {"language", speech.language.empty() ? "auto" : speech.language},
          {"timestamps", choice_name(timestamp_kinds(), speech.timestamps)},
          {"prompt", speech.prompt},
          {"hotwords", speech.hotwords},
          {"fallback", fmt::to_string(speech.fallback)},
          {"window_extra", if_fitted(window.extra_seconds.value_or(0))},
          {"window_min", if_fitted(window.least_seconds)},
          {"window_doubt", if_fitted(window.doubt)},
          {"audio_column", options.job.source.media_column},
          {"reference_column", options.job.source.reference_column}};
}

std::string printed_column(Timestamps timestamps) {
  if (timestamps == Timestamps::none) return "text";
  return timestamps == Timestamps::segment ? "segments" : "words";
}

void add_speech_summary(Summary& summary) {
  if (const auto seconds = summary.extra<double>("audio_seconds"); seconds > 0) {
    summary.notes.push_back(fmt::format("{} of audio, at {:.1f} times real time.", format_duration(seconds),
                                        seconds / summary.stats.elapsed_s));
  }
  if (const auto retried = summary.extra<int64_t>("windows_retried"); retried > 0) {
    summary.notes.push_back(fmt::format("{} made again at full length.", count_of(retried, "fitted window")));
  }
  Value normalisation;
  if (const auto rows = summary.extra<int64_t>("rows_with_reference"); rows > 0) {
    normalisation = std::string(error_rate_normalisation());
    summary.notes.push_back(fmt::format("Error rate {:.2f}% over the {} with a transcript. Normalisation: {}",
                                        100 * summary.extra<double>("error_rate"), count_of(rows, "row"),
                                        error_rate_normalisation()));
  }
  summary.stats.extra.emplace_back("error_rate_normalisation", std::move(normalisation));
}

int run(Options options, const std::vector<std::string>& inputs, const JobRunner& runner) {
  const FittedWindow& window = options.speech.window;
  if (!window.extra_seconds && (window.least_seconds > 0 || window.doubt != FittedWindow().doubt)) {
    throw UsageError("--window-min and --window-doubt need --window-extra, which fits the window to each clip.");
  }
  limit_script(options.job, options.speech.task == SpeechTask::translate ? "en" : options.speech.language);
  const RequestOptions request{.search = options.job.search, .speech = options.speech};
  const auto make_task = [&](Backend& backend, Workers& workers, int batch) {
    return make_transcribe_task(
        backend, workers, {.request = request, .spare_pieces = options.job.server.spare_media_requests(2 * batch)});
  };
  return runner(options.job, {.inputs = inputs,
                              .settings = speech_settings(options),
                              .printed_column = printed_column(options.speech.timestamps),
                              .make_task = make_task,
                              .add_to_summary = add_speech_summary});
}

}  // namespace

Command transcribe_command(const JobRunner& runner) {
  const auto options = std::make_shared<Options>();
  std::vector<FlagGroup> groups = job_flags(options->job);
  groups.insert(groups.begin(), speech_flags(*options));
  groups.push_back(window_flags(options->speech.window));
  return {.name = "transcribe",
          .summary = "Turn speech into text",
          .operands = "INPUT...",
          .max_operands = SIZE_MAX,
          .details =
              "An INPUT is an audio or video file, a folder, a quoted pattern, a tar shard, a NeMo\n"
              "manifest or a Parquet table.\n\n"
              "Examples:\n"
              "  headrace transcribe talk.mp3\n"
              "  headrace transcribe 'shards/{000..099}.tar' -o transcripts --language en\n",
          .groups = std::move(groups),
          .takes_profile = true,
          .run = [options, runner](const std::vector<std::string>& inputs) { return run(*options, inputs, runner); }};
}

}  // namespace headrace
