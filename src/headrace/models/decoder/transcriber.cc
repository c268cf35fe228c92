#include "headrace/models/decoder/transcriber.h"

#include <algorithm>
#include <limits>

#include "headrace/base/ascii.h"
#include "headrace/base/hash.h"
#include "headrace/models/decoder/hotwords.h"
#include "headrace/models/repetition.h"

namespace headrace::decoder {
namespace {

// For a piece of speech, in a script that takes a token for each letter.
constexpr int kMostTranscriptTokens = 1024;
// Whisper's guard against loops.
constexpr double kMostCompression = 2.4;
constexpr float kWarmerBy = 0.2F;
constexpr float kWarmest = 1.001F;

class SpeechRules final : public Rules {
 public:
  SpeechRules(const Generation& generation, const Hotwords& hotwords, float temperature)
      : generation_(generation), hotwords_(hotwords), temperature_(temperature) {}

  [[nodiscard]] Ranges allowed(std::span<const int> /*generated*/) const override {
    return {{LogitQuery{.end = generation_.vocabulary,
                        .banned = generation_.banned,
                        .sum_banned = true,
                        .candidates = hotwords_.empty() ? 1 : Hotwords::kLikeliest}},
            1};
  }
  [[nodiscard]] LogitSummary combine(std::span<const LogitSummary> ranges, int /*candidates*/) const override {
    return ranges[0];
  }
  void rerank(std::span<const int> generated, LogitSummary& next, int candidates) const override {
    if (!hotwords_.empty()) hotwords_.boost(generated, temperature_, next, candidates);
  }
  [[nodiscard]] bool is_end(int token) const override { return std::ranges::count(generation_.ends, token) > 0; }
  [[nodiscard]] bool is_looping(std::span<const int> generated) const override { return ends_in_loop(generated); }

 private:
  const Generation& generation_;
  const Hotwords& hotwords_;
  float temperature_;
};

// Pieces are joined as they are, so each starts with a space, but in Han, kana and Thai, which have none.
std::string ready_to_join(std::string_view text) {
  const auto byte = static_cast<unsigned char>(text.front());
  const bool unspaced = (byte >= 0xe3 && byte <= 0xe9) || text.starts_with("\xe0\xb8") || text.starts_with("\xe0\xb9");
  return fmt::format("{}{}", unspaced ? "" : " ", text);
}

}  // namespace

void Transcriber::check(const RequestOptions& options) const {
  const SpeechOptions& speech = options.speech;
  if (speech.timestamps != Timestamps::none) {
    throw UsageError("this model gives no times. Leave out --timestamps, or use a Whisper model.");
  }
  if (speech.window.extra_seconds) {
    throw UsageError("--window-extra is for Whisper. This model already hears no more than each clip.");
  }
  dictation().check(speech);
}

bool Transcriber::loops(const Outcome& outcome) const {
  return outcome.ending == Ending::looping || compression_ratio(tokenizer_.decode(outcome.tokens)) > kMostCompression;
}

Future<Reply> Transcriber::answer(const Request& request, Session& session) const {
  const SearchOptions& search = request.options.search;
  const SpeechOptions& speech = request.options.speech;
  PromptWriter writer(tokenizer_);
  dictation().ask(request, *network_.senses().hearing, writer);
  const Prompt prompt = writer.take();
  if (const int last = std::ranges::max(prompt.tokens); last >= generation_.vocabulary) {
    throw RowError("the tokenizer gave the token {}, and the model has only {}", last, generation_.vocabulary);
  }
  const int length = static_cast<int>(prompt.tokens.size());
  const int room = network_.needs().most_positions - length;
  if (room < 1) {
    throw RowError("the audio and the prompt have {} tokens, which fill the model's context. Shorten --prompt", length);
  }

  const Hotwords hotwords(dictation().boosts_hotwords() ? speech.hotwords : "", tokenizer_);
  Pass pass = {.prompt = prompt.tokens,
               .media = prompt.media,
               .max_new_tokens = std::min(search.max_new_tokens.value_or(kMostTranscriptTokens), room),
               .beam = search.beam,
               .temperature = search.temperature,
               .seed = search.seed,
               .settings = generation_.settings,
               .penalties = {.repetition = generation_.repetition_penalty}};
  // The first attempt that does not loop, or else the first of all.
  Outcome outcome;
  for (bool first = true;; first = false) {
    const SpeechRules rules(generation_, hotwords, pass.temperature);
    pass.rules = &rules;
    Outcome attempt = co_await session.run(pass);
    const bool looping = loops(attempt);
    if (first || !looping) outcome = std::move(attempt);
    pass.temperature += kWarmerBy;
    if (!looping || !speech.fallback || pass.temperature > kWarmest) break;
    pass.beam = 1;
    pass.seed = mix(pass.seed, 1);
    pass.reuse = true;  // so that further retries find the prompt's pages
  }

  const Dictation::Words words = dictation().read(outcome.tokens, tokenizer_);
  const std::string_view text = trim(words.text);
  co_return Reply{.text = text.empty() ? "" : ready_to_join(text),
                  .prompt_tokens = length,
                  .completion_tokens = static_cast<int>(outcome.tokens.size()),
                  .avg_logprob = outcome.logprob / static_cast<double>(outcome.tokens.size() + 1),
                  .truncated = outcome.ending == Ending::truncated,
                  .looping = loops(outcome),
                  .language = speech.language.empty() ? words.language : speech.language,
                  .no_speech_prob = std::numeric_limits<double>::quiet_NaN(),
                  .no_speech = text.empty() && outcome.ending == Ending::natural};
}

}  // namespace headrace::decoder
