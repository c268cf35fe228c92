// Qwen3-ASR: the audio tower before a Qwen3 decoder, which names the language and then writes the text.

#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "headrace/base/ascii.h"
#include "headrace/models/decoder/llama.h"
#include "headrace/models/decoder/qwen_audio_tower.h"
#include "headrace/models/decoder/speech_model.h"
#include "headrace/models/reading.h"
#include "headrace/text/languages.h"

namespace headrace::decoder {
namespace {

constexpr std::string_view kLanguageLead = "language ";
constexpr std::string_view kTextMark = "<asr_text>";

// For a config that does not list its own.
constexpr auto kLanguages = std::to_array<std::string_view>(
    {"Arabic",   "Cantonese", "Chinese",    "Czech", "Danish",  "Dutch",     "English",    "Filipino",
     "Finnish",  "French",    "German",     "Greek", "Hindi",   "Hungarian", "Indonesian", "Italian",
     "Japanese", "Korean",    "Macedonian", "Malay", "Persian", "Polish",    "Portuguese", "Romanian",
     "Russian",  "Spanish",   "Swedish",    "Thai",  "Turkish", "Vietnamese"});

class QwenHearing final : public Hearing {
 public:
  QwenHearing(QwenAudioTower tower, int token) : tower_(std::move(tower)), token_(token) {}

  void play(std::span<const float> samples, PromptWriter& prompt) const override {
    Features sound = tower_.features_of(samples);
    const int rows = QwenAudioStem::rows_for(static_cast<int>(sound.rows()));
    prompt.add_mark("<|audio_start|>");
    prompt.add_media({.sound = std::move(sound)}, token_, rows);
    prompt.add_mark("<|audio_end|>");
  }

  Tensor encode(Step& step, const Features& sound) const override { return tower_.encode(step, sound); }

 private:
  QwenAudioTower tower_;
  int token_;
};

class QwenDictation final : public Dictation {
 public:
  explicit QwenDictation(const Config& config)
      : languages_(config.find<std::vector<std::string>>("support_languages")
                       .value_or(std::vector<std::string>(kLanguages.begin(), kLanguages.end()))) {}

  void check(const SpeechOptions& options) const override {
    if (options.task == SpeechTask::translate) {
      throw UsageError("this model cannot translate speech. Leave out --task translate, or use a Whisper model.");
    }
    if (!options.language.empty() && own_name(options.language).empty()) {
      throw UsageError("this model lacks the language \"{}\". It knows {}.", options.language,
                       fmt::join(languages_, ", "));
    }
  }

  void ask(const Request& request, const Hearing& hearing, PromptWriter& prompt) const override {
    const SpeechOptions& speech = request.options.speech;
    const auto open_turn = [&](std::string_view role) {
      prompt.add_mark("<|im_start|>");
      prompt.add_text(fmt::format("{}\n", role));
    };
    const auto close_turn = [&] {
      prompt.add_mark("<|im_end|>");
      prompt.add_text("\n");
    };
    open_turn("system");
    prompt.add_text(trim(fmt::format("{}\n{}", trim(speech.hotwords), trim(speech.prompt))));
    close_turn();
    open_turn("user");
    hearing.play(request.audio, prompt);
    close_turn();
    open_turn("assistant");
    if (const std::string_view name = own_name(speech.language); !name.empty()) {
      prompt.add_text(kLanguageLead);
      prompt.add_text(name);
      prompt.add_mark(kTextMark);
    }
  }

  // Where it hears no speech, the model's language is "None".
  [[nodiscard]] Words read(std::span<const int> answer, const Tokenizer& tokenizer) const override {
    const auto mark = std::ranges::find(answer, tokenizer.special(kTextMark).value_or(-1));
    if (mark == answer.end()) return {.text = tokenizer.decode(answer)};
    const std::string head = tokenizer.decode({answer.begin(), mark});
    std::string_view named = trim(head);
    if (named.starts_with(kLanguageLead)) named.remove_prefix(kLanguageLead.size());
    return {.text = tokenizer.decode({mark + 1, answer.end()}),
            .language = whisper_language_code(named.substr(0, named.find('\n'))).value_or("")};
  }

 private:
  // Empty for a language that the model lacks.
  [[nodiscard]] std::string_view own_name(std::string_view language) const {
    const std::optional<std::string> code = whisper_language_code(language);
    const auto found = std::ranges::find(languages_, code, whisper_language_code);
    return !code || found == languages_.end() ? std::string_view() : *found;
  }

  std::vector<std::string> languages_;
};

}  // namespace

std::unique_ptr<Model> load_qwen_asr(const Checkpoint& checkpoint, const Device& device, const Precisions& precisions) {
  // The maker's checkpoints keep everything inside a "thinker", and Transformers' conversions do not.
  const Config config =
      checkpoint.config.spelling("thinker_config") ? checkpoint.config.section("thinker_config") : checkpoint.config;
  const bool original = checkpoint.tensors.contains("thinker.model.norm.weight");
  const Config text = config.section("text_config");
  const Config audio = config.section("audio_config");
  for (const std::string& name :
       checkpoint.config.find<std::vector<std::string>>("architectures").value_or(std::vector<std::string>())) {
    if (name.ends_with("TokenClassification")) refuse(config, "a forced aligner");
  }
  if (config.spelling("classify_num")) refuse(config, "a forced aligner");
  if (const auto type = text.find<std::string>("model_type"); type && type != "qwen3" && type != "qwen3_asr_text") {
    refuse(text, fmt::format("a {} decoder", *type));
  }
  if (audio.size("output_dim", 16384) != text.size("hidden_size", 16384)) {
    refuse(config, "an output_dim other than the decoder's hidden_size");
  }

  constexpr int kRowsPerStep = 16;  // fewer than in a chat, since each brings hundreds of rows of audio
  const LlamaPlace place = {
      .kind = LlamaKind::qwen3,
      .prefix = original ? "thinker.model." : "model.language_model.",
      .output = original ? "thinker.lm_head" : "lm_head",
      .tied = config.find<bool>("tie_word_embeddings").value_or(text.find<bool>("tie_word_embeddings").value_or(true)),
      .rows_per_step = kRowsPerStep};
  QwenAudioTower::Place tower = {.prefix = original ? "thinker.audio_tower." : "model.audio_tower.",
                                 .least_samples = kSampleRate / 2};
  if (!original) {
    tower.first_projection = "model.multi_modal_projector.linear_1";
    tower.second_projection = "model.multi_modal_projector.linear_2";
  }
  const int token = config.size("audio_token_id", text.size("vocab_size", 1 << 20) - 1);
  return load_speech_model(checkpoint, device, {.ends = {"<|im_end|>", "<|endoftext|>"}}, [&](Weights& weights) {
    Senses senses = {.hearing = std::make_unique<QwenHearing>(
                         QwenAudioTower(checkpoint, audio, tower, precisions.encoder, weights), token),
                     .dictation = std::make_unique<QwenDictation>(checkpoint.config)};
    return read_llama(text, place, precisions.decoder, std::move(senses), weights);
  });
}

}  // namespace headrace::decoder
