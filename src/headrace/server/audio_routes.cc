// OpenAI's transcriptions and translations.

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "headrace/base/ascii.h"
#include "headrace/corpus/output/subtitles.h"
#include "headrace/models/repetition.h"
#include "headrace/server/json.h"
#include "headrace/server/route.h"
#include "headrace/tasks/transcribe.h"
#include "headrace/text/language_tags.h"
#include "headrace/text/languages.h"

namespace headrace::server {
namespace {

using Cues = std::vector<TimedText>;

std::string one_of(std::string_view name, std::string value, std::initializer_list<std::string_view> choices) {
  if (std::ranges::find(choices, value) != choices.end()) return value;
  throw HttpError(400, "{} must be {}.", name, fmt::join(choices.begin(), choices.end(), " or "));
}

std::string language_of(const Parameters& parameters) {
  const std::string typed = parameters.text("language").value_or("auto");
  if (ascii_lower(typed) == "auto") return "";
  if (const std::optional<std::string> code = whisper_language_code(typed)) return *code;
  const std::vector<std::string> nearest = nearest_whisper_languages(typed);
  throw HttpError(400, "language must be one that Whisper knows, such as en, not \"{}\".{}", typed,
                  nearest.empty() ? "" : fmt::format(" Did you mean {}?", fmt::join(nearest, " or ")));
}

Timestamps timestamps_of(const Parameters& parameters, const std::string& format) {
  Timestamps timestamps = format == "json" || format == "text" ? Timestamps::none : Timestamps::segment;
  for (const std::string& unit : parameters.texts("timestamp_granularities")) {
    if (format != "verbose_json") throw HttpError(400, "timestamp_granularities needs response_format=verbose_json.");
    if (one_of("timestamp_granularities", unit, {"segment", "word"}) == "word") timestamps = Timestamps::word;
  }
  return timestamps;
}

RequestOptions options_of(const Parameters& parameters, const std::string& format, SpeechTask task,
                          SearchOptions search) {
  parameters.refuse_all_but({"file", "model", "language", "prompt", "response_format", "temperature",
                             "timestamp_granularities", "chunking_strategy", "stream"});
  one_of("stream", ascii_lower(parameters.text("stream").value_or("false")), {"false"});
  one_of("chunking_strategy", parameters.text("chunking_strategy").value_or("auto"), {"auto"});
  search.temperature = static_cast<float>(parameters.number("temperature", 0, 1).value_or(0));
  if (search.temperature > 0) search.beam = 1;
  return {.search = search,
          .speech = {.language = language_of(parameters),
                     .task = task,
                     .timestamps = timestamps_of(parameters, format),
                     .prompt = parameters.text("prompt").value_or("")}};
}

template <class T>
T value_of(const Results& results, std::string_view column) {
  const T* value = results.find<T>(0, column);
  return value != nullptr ? *value : T();
}

// A task knows no tokens, and its probabilities are those of the whole recording.
Json segments_of(const Results& results, const RequestOptions& options) {
  std::vector<Json> segments;
  for (const TimedText& cue : value_of<Cues>(results, "segments")) {
    segments.push_back(Json::object({{"id", int64_t{std::ssize(segments)}},
                                     {"seek", int64_t{0}},
                                     {"start", cue.start},
                                     {"end", cue.end},
                                     {"text", cue.text},
                                     {"tokens", Json::array({})},
                                     {"temperature", std::round(options.search.temperature * 1e6) / 1e6},
                                     {"avg_logprob", value_of<double>(results, "avg_logprob")},
                                     {"compression_ratio", double{compression_ratio(cue.text)}},
                                     {"no_speech_prob", value_of<double>(results, "no_speech_prob")}}));
  }
  return Json::array(segments);
}

Json words_of(const Results& results) {
  std::vector<Json> words;
  for (const TimedText& word : value_of<Cues>(results, "words")) {
    words.push_back(Json::object({{"word", word.text}, {"start", word.start}, {"end", word.end}}));
  }
  return Json::array(words);
}

Json json_of(const Results& results, const RequestOptions& options, bool verbose) {
  const auto duration = value_of<double>(results, "duration");
  Json::Members members = {{"text", value_of<std::string>(results, "text")},
                           {"flags", Json::texts(results.records[0].flags)},
                           {"usage", Json::object({{"type", "duration"}, {"seconds", std::ceil(duration)}})}};
  if (!verbose) return Json::object(members);
  const bool translated = options.speech.task == SpeechTask::translate;
  const std::string language = translated ? "en" : value_of<std::string>(results, "language");
  members.insert(members.end(), {{"task", translated ? "translate" : "transcribe"},
                                 {"language", language.empty() ? "" : ascii_lower(language_name(language))},
                                 {"duration", duration},
                                 {"segments", segments_of(results, options)}});
  if (options.speech.timestamps == Timestamps::word) members.emplace_back("words", words_of(results));
  return Json::object(members);
}

Response response_of(const Results& results, const RequestOptions& options, const std::string& format) {
  if (format.ends_with("json")) return json_of(results, options, format == "verbose_json").response();
  Response response{.content_type = format == "vtt" ? "text/vtt; charset=utf-8" : "text/plain; charset=utf-8"};
  if (format == "text") response.body = value_of<std::string>(results, "text") + '\n';
  if (format == "srt") response.body = to_srt(value_of<Cues>(results, "segments"));
  if (format == "vtt") response.body = to_vtt(value_of<Cues>(results, "segments"));
  if (const std::vector<std::string>& flags = results.records[0].flags; !flags.empty()) {
    response.headers.emplace_back("Headrace-Flags", fmt::to_string(fmt::join(flags, ", ")));
  }
  return response;
}

Response hear(const Service& service, Call& call, SpeechTask task) {
  const std::string format = one_of("response_format", call.parameters.text("response_format").value_or("json"),
                                    {"json", "text", "srt", "vtt", "verbose_json"});
  const RequestOptions options = options_of(call.parameters, format, task, service.defaults.search);
  std::optional<std::string> name = call.parameters.text("model");
  if (name == kSpeechAlias) name.reset();
  ServedModel& model = *find_models(service, RequestKind::speech, name).front();

  Field file = call.parameters.take_file("file");
  std::vector<Row> rows(1);
  rows[0].media = {.bytes = std::make_shared<const std::string>(std::move(file.value)), .name = file.filename};
  const auto make_task = [&](Backend& backend, Workers& workers, int spare) {
    return make_transcribe_task(backend, workers, {.request = options, .spare_pieces = spare});
  };
  try {
    return response_of(model.run(make_task, std::move(rows), call.request.client()), options, format);
  } catch (const UsageError& error) {
    throw HttpError(400, "{}",
                    in_route_terms(error.what(), {{"--prompt and --hotwords", "The words of the prompt"},
                                                  {"--prompt. Give names and terms to --hotwords", "prompt"},
                                                  {"Leave out --timestamps", "Ask for json or text"},
                                                  {"Leave out --task translate", "Ask for a transcription"}}));
  }
}

}  // namespace

std::vector<Route> audio_routes(const Service& service) {
  const auto route = [&](const char* path, SpeechTask task) {
    return Route{.method = "POST",
                 .path = path,
                 .most_body_bytes = service.most_upload_bytes,
                 .answer = [&service, task](Call& call) { return hear(service, call, task); }};
  };
  return {route("/v1/audio/transcriptions", SpeechTask::transcribe),
          route("/v1/audio/translations", SpeechTask::translate)};
}

}  // namespace headrace::server
