#include "headrace/models/whisper/whisper.h"

#include <algorithm>
#include <cmath>

#include "headrace/base/error.h"
#include "headrace/base/hash.h"
#include "headrace/features/log_mel.h"
#include "headrace/models/repetition.h"
#include "headrace/models/whisper/alignment.h"
#include "headrace/models/whisper/fitted_window.h"
#include "headrace/models/whisper/network.h"
#include "headrace/models/whisper/rules.h"
#include "headrace/models/whisper/words.h"

namespace headrace::whisper {
namespace {

// The guards of the Whisper paper, section 4.5.
constexpr double kMostCompression = 2.4;
constexpr double kLeastLogprob = -1;
constexpr double kMostNoSpeech = 0.6;
constexpr float kWarmerBy = 0.2F;
constexpr float kWarmest = 1.001F;

struct Attempt {
  Outcome outcome;
  double avg_logprob = 0;
  bool looping = false;
  // Of a first attempt.
  int language = 0;
  double no_speech_prob = 0;

  [[nodiscard]] bool passes() const { return !looping && avg_logprob >= kLeastLogprob; }
};

// The one language that an English model or a fine-tune is for, if any.
std::optional<int> language_of(const Config& generation, const Vocabulary& vocabulary) {
  if (!vocabulary.multilingual) return vocabulary.language_token("en");
  const std::optional<std::string> name = generation.find<std::string>("language");
  if (!name) return std::nullopt;
  const bool is_token = name->starts_with("<|") && name->ends_with("|>");
  return vocabulary.language_token(is_token ? name->substr(2, name->size() - 4) : *name);
}

class Whisper final : public Model {
 public:
  Whisper(const Checkpoint& checkpoint, const Device& device, const Precisions& precisions)
      : shape_(checkpoint),
        vocabulary_(checkpoint, shape_.vocabulary),
        log_mel_(shape_.mel_bins),
        settings_(read_search_settings(checkpoint.generation)),
        own_language_(language_of(checkpoint.generation, vocabulary_)) {
    weights_ = load_weights(checkpoint, device, [&](Weights& weights) {
      network_ = std::make_unique<WhisperNetwork>(shape_, precisions, device, weights);
    });
  }

  [[nodiscard]] const Network& network() const override { return *network_; }
  [[nodiscard]] size_t weight_bytes() const override { return weights_.bytes; }
  [[nodiscard]] Abilities abilities() const override { return {.kind = RequestKind::speech}; }
  [[nodiscard]] std::string spelling(int token) const override {
    return std::string(vocabulary_.tokenizer->bytes(token));
  }
  void check(const RequestOptions& options) const override;
  Future<Reply> answer(Request request, Session& session) const override;

 private:
  [[nodiscard]] Pass first_pass(const RequestOptions& options, int language) const;
  Future<int> detect_language(Session& session) const;
  Future<Attempt> attempt(Session& session, Pass pass) const;
  Future<Attempt> first_attempt(Session& session, RequestOptions options, int most_tokens) const;
  Future<Attempt> retry_warmer(Session& session, Pass pass, Attempt first) const;
  Future<std::vector<int>> align_tokens(Session& session, std::vector<int> opening, std::vector<Segment> segments,
                                        double duration) const;

  Shape shape_;
  Vocabulary vocabulary_;
  WhisperRules plain_rules_{vocabulary_, false};
  WhisperRules timed_rules_{vocabulary_, true};
  LogMel log_mel_;
  SearchSettings settings_;
  std::optional<int> own_language_;
  LoadedWeights weights_;
  std::unique_ptr<WhisperNetwork> network_;
};

void Whisper::check(const RequestOptions& options) const {
  const SpeechOptions& speech = options.speech;
  const int language = vocabulary_.language_token(speech.language.empty() ? "en" : speech.language);
  if (speech.task == SpeechTask::translate && !vocabulary_.multilingual) {
    throw UsageError("this model knows only English, so it cannot translate. Use one without .en in its name.");
  }
  // The model was trained with at most half of its positions taken by earlier text.
  if (const size_t tokens = vocabulary_.earlier_text(speech).size(); std::cmp_greater(tokens, shape_.positions / 2)) {
    throw UsageError("--prompt and --hotwords come to {} tokens, and this model takes {}. Shorten them.", tokens - 1,
                     shape_.positions / 2 - 1);
  }
  const int room = shape_.positions - static_cast<int>(first_pass(options, language).prompt.size());
  if (options.search.max_new_tokens.value_or(1) > room) {
    throw UsageError("--max-new-tokens can be at most {} with this model and prompt.", room);
  }
}

Pass Whisper::first_pass(const RequestOptions& options, int language) const {
  const bool timestamps = options.speech.timestamps != Timestamps::none;
  std::vector<int> prompt = vocabulary_.earlier_text(options.speech);
  const int start = static_cast<int>(prompt.size());
  for (const int token : vocabulary_.opening(language, options.speech.task, timestamps)) prompt.push_back(token);
  const int room = shape_.positions - static_cast<int>(prompt.size());
  // The mark for no speech stands where a language would.
  return {.prompt = std::move(prompt),
          .probes = {{.row = start, .begin = vocabulary_.no_speech, .end = vocabulary_.no_speech + 1},
                     {.row = start, .end = vocabulary_.size}},
          .rules = timestamps ? &timed_rules_ : &plain_rules_,
          .max_new_tokens = options.search.max_new_tokens.value_or(room),
          .beam = options.search.beam,
          .temperature = options.search.temperature,
          .seed = options.search.seed,
          .settings = settings_};
}

Future<int> Whisper::detect_language(Session& session) const {
  const Outcome outcome = co_await session.run(
      {.prompt = {vocabulary_.start}, .probes = {{.begin = vocabulary_.start + 1, .end = vocabulary_.translate}}});
  if (outcome.probes[0].count == 0) throw RowError("the model's output is not a number");
  co_return outcome.probes[0].best[0].token;
}

Future<Attempt> Whisper::attempt(Session& session, Pass pass) const {
  Attempt result = {co_await session.run(std::move(pass))};
  const Outcome& outcome = result.outcome;
  result.avg_logprob = outcome.logprob / static_cast<double>(outcome.tokens.size() + 1);
  result.looping = outcome.ending == Ending::looping ||
                   compression_ratio(vocabulary_.tokenizer->decode(outcome.tokens)) > kMostCompression;
  co_return result;
}

Future<Attempt> Whisper::first_attempt(Session& session, RequestOptions options, int most_tokens) const {
  const std::string& named = options.speech.language;
  const std::optional<int> known = named.empty() ? own_language_ : vocabulary_.language_token(named);
  const int language = known ? *known : co_await detect_language(session);
  Pass pass = first_pass(options, language);
  pass.max_new_tokens = std::min(pass.max_new_tokens, most_tokens);
  Attempt first = co_await attempt(session, std::move(pass));
  first.language = language;
  first.no_speech_prob = std::exp(first.outcome.probes[0].max - first.outcome.probes[1].log_sum);
  co_return first;
}

// The first attempt that passes the guards. Failing that the likeliest, and one without a loop if there is any.
Future<Attempt> Whisper::retry_warmer(Session& session, Pass pass, Attempt first) const {
  const bool looped = first.looping;
  Attempt best = std::move(first);
  pass.beam = 1;
  pass.probes.clear();
  while ((pass.temperature += kWarmerBy) < kWarmest) {
    pass.seed = mix(pass.seed, 1);
    Attempt next = co_await attempt(session, pass);
    if (next.passes()) co_return next;
    if (std::pair(!next.looping, next.avg_logprob) > std::pair(!best.looping, best.avg_logprob)) best = std::move(next);
  }
  best.looping = best.looping || looped;
  co_return best;
}

Future<std::vector<int>> Whisper::align_tokens(Session& session, std::vector<int> opening,
                                               std::vector<Segment> segments, double duration) const {
  Pass pass = {.prompt = std::move(opening), .trace = true};
  const int first_row = static_cast<int>(pass.prompt.size()) - 1;
  for (const Segment& segment : segments)
    pass.prompt.insert(pass.prompt.end(), segment.text.begin(), segment.text.end());
  const size_t count = pass.prompt.size() - first_row;
  pass.prompt.push_back(vocabulary_.end);
  // Text that filled every position leaves no room for the marks around it. Its last tokens share the last time.
  const int rows = std::min(static_cast<int>(pass.prompt.size()), shape_.positions);
  pass.prompt.resize(rows);

  const Outcome outcome = co_await session.run(std::move(pass));
  const int positions = std::clamp(static_cast<int>(duration / kSecondsPerPosition), 1, kEncoderPositions);
  std::vector<int> starts = align(outcome.trace, rows, first_row, positions);
  starts.resize(count, starts.back());
  co_return starts;
}

Future<Reply> Whisper::answer(Request request, Session& session) const {
  const SpeechOptions& speech = request.options.speech;
  const double duration = static_cast<double>(request.audio.size()) / kSampleRate;
  if (duration > kPieceSeconds) throw RowError("a request holds {} s of audio, and {} fit", duration, kPieceSeconds);
  Features window = log_mel_.compute(request.audio, 2 * kEncoderPositions);

  Attempt best;
  const int fitted = fitted_positions(speech.window, duration);
  bool doubted = false;
  if (fitted < kEncoderPositions) {
    session.input = first_positions(window, fitted);
    best = co_await first_attempt(session, request.options, most_fitted_tokens(duration));
    doubted = best.looping || best.avg_logprob < speech.window.doubt || best.no_speech_prob > kMostNoSpeech ||
              best.outcome.ending != Ending::natural || says_twice(best.outcome.tokens, vocabulary_);
  }
  if (fitted == kEncoderPositions || doubted) {
    session.input = std::move(window);
    best = co_await first_attempt(session, request.options, shape_.positions);
  }

  const int language = best.language;
  const Pass pass = first_pass(request.options, language);
  Reply reply = {.prompt_tokens = static_cast<int>(pass.prompt.size()),
                 .language = vocabulary_.language_code(language),
                 .no_speech_prob = best.no_speech_prob,
                 .refitted = doubted};
  reply.no_speech = reply.no_speech_prob > kMostNoSpeech && best.avg_logprob < kLeastLogprob;
  if (!reply.no_speech && !best.passes() && speech.fallback)
    best = co_await retry_warmer(session, pass, std::move(best));
  reply.completion_tokens = static_cast<int>(best.outcome.tokens.size());
  reply.avg_logprob = best.avg_logprob;
  if (reply.no_speech) co_return reply;

  reply.text = vocabulary_.tokenizer->decode(best.outcome.tokens);
  reply.looping = best.looping;
  reply.truncated = best.outcome.ending == Ending::truncated;
  if (speech.timestamps == Timestamps::none) co_return reply;

  const Segments segments = read_segments(best.outcome.tokens, vocabulary_, duration);
  if (best.outcome.ending == Ending::natural) reply.stopped_at = segments.stopped_at;
  for (const Segment& segment : segments.list) {
    reply.segments.push_back({segment.start, segment.end, vocabulary_.tokenizer->decode(segment.text)});
  }
  if (speech.timestamps == Timestamps::word && !segments.list.empty()) {
    const std::vector<int> starts = co_await align_tokens(session, vocabulary_.opening(language, speech.task, false),
                                                          segments.list, reply.stopped_at.value_or(duration));
    reply.words = time_words(segments.list, starts, *vocabulary_.tokenizer,
                             speech.task == SpeechTask::translate ? "en" : reply.language);
  }
  co_return reply;
}

}  // namespace

std::unique_ptr<Model> load(const Checkpoint& checkpoint, const Device& device, const Precisions& precisions) {
  return std::make_unique<Whisper>(checkpoint, device, precisions);
}

}  // namespace headrace::whisper
