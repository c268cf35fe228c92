// Audio8-ASR: Qwen3-ASR's audio tower, residual MLPs and pooling, before a small Qwen2 decoder.
//
// Its config has use_rope, mlp_adapter_act and a whisper_config, none of which the maker's code reads.

#include <algorithm>
#include <atomic>

#include "headrace/base/log.h"
#include "headrace/models/decoder/llama.h"
#include "headrace/models/decoder/processor_config.h"
#include "headrace/models/decoder/qwen_audio_tower.h"
#include "headrace/models/decoder/speech_model.h"
#include "headrace/models/reading.h"

namespace headrace::decoder {
namespace {

constexpr std::string_view kUser = "<|user|>";
constexpr std::string_view kAssistant = "<|assistant|>";
constexpr std::string_view kAudioStart = "<|begin_of_audio|>";
constexpr std::string_view kAudioEnd = "<|end_of_audio|>";

// To the maker's code, 0 stands for the default too.
int nonzero_or(const Config& config, std::string_view key, int usual, int most) {
  return config.find<int>(key) == 0 ? usual : size_or(config, key, usual, most);
}

class Audio8Hearing final : public Hearing {
 public:
  Audio8Hearing(const Checkpoint& checkpoint, Precision precision, Weights& weights)
      : tower_(checkpoint, checkpoint.config.section("qwen3_asr_audio_config"),
               {.prefix = "audio_encoder.", .whole_chunk = false}, precision, weights),
        token_(checkpoint.config.size("audio_token_id", checkpoint.config.size("vocab_size", 1 << 20) - 1)),
        merged_(nonzero_or(Config::if_present(checkpoint.folder / "processor_config.json"), "merge_factor", 4, 64)) {
    const Config& config = checkpoint.config;
    const int width = tower_.width();
    require_whole_vectors(width, "output_dim", config);
    const int hidden = nonzero_or(config, "qwen3_asr_mlp_tower_hidden_size", 4 * width, 65536);
    for (int i = 0, count = nonzero_or(config, "qwen3_asr_mlp_tower_layers", 4, 256); i < count; ++i) {
      const std::string name = fmt::format("audio_mlp_tower.layers.{}.", i);
      blocks_.push_back({.norm = weights.norm(name + "norm", width),
                         .up = weights.linear({{name + "fc1"}}, {width, hidden, precision}),
                         .down = weights.linear({{name + "fc2"}}, {hidden, width, precision})});
    }
    last_norm_ = weights.norm("audio_mlp_tower.final_norm", width);
    projector_norm_ = weights.norm("audio_projector.0", width);
    projector_ = weights.linear({{"audio_projector.1"}}, {width, config.size("hidden_size", 16384), precision});
  }

  void play(std::span<const float> samples, PromptWriter& prompt) const override {
    Features sound = tower_.features_of(samples);
    const int rows = rows_for(sound);
    prompt.add_mark(kAudioStart);
    prompt.add_media({.sound = std::move(sound)}, token_, rows);
    prompt.add_mark(kAudioEnd);
  }

  Tensor encode(Step& step, const Features& sound) const override {
    const Tensor x = tower_.encode(step, sound);
    for (const Block& block : blocks_) {
      step.feed_forward(block.up, block.down, x, {.norm = &block.norm, .activation = Activation::gelu});
    }
    step.normalise(last_norm_, x);

    // PyTorch's adaptive average pooling. The norm of a mean is that of the sum, with epsilon grown to match.
    const Tensor pooled = step.zeros(rows_for(sound), x.cols);
    for (int row = 0; row < pooled.rows; ++row) {
      const int first = row * x.rows / pooled.rows;
      const int count = ceil_div((row + 1) * x.rows, pooled.rows) - first;
      for (int i = 0; i < count; ++i) step.add(x.slice(first + i, 1), pooled.slice(row, 1));
      Norm norm = projector_norm_;
      norm.epsilon *= static_cast<float>(count * count);
      step.normalise(norm, pooled.slice(row, 1));
    }
    return step.linear(projector_, pooled, {});
  }

 private:
  struct Block {
    Norm norm;
    Linear up, down;
  };

  [[nodiscard]] int rows_for(const Features& sound) const {
    return std::max(1, ceil_div(static_cast<int>(sound.rows()), 2) / merged_);
  }

  QwenAudioTower tower_;
  int token_;
  int merged_;
  std::vector<Block> blocks_;
  Norm last_norm_, projector_norm_;
  Linear projector_;
};

class Audio8Dictation final : public Dictation {
 public:
  void check(const SpeechOptions& options) const override {
    if (options.task == SpeechTask::translate) {
      throw UsageError("this model cannot translate speech. Leave out --task translate, or use a Whisper model.");
    }
    if (!options.prompt.empty()) throw UsageError("this model takes no --prompt. Give names and terms to --hotwords.");
    if (!options.language.empty() && !told_.exchange(true)) {
      log::info("This model cannot be told a language, so --language only labels the rows and sets how errors count.");
    }
  }

  void ask(const Request& request, const Hearing& hearing, PromptWriter& prompt) const override {
    prompt.add_mark(kUser);
    hearing.play(request.audio, prompt);
    prompt.add_text("Please transcribe this audio.");
    prompt.add_mark(kAssistant);
  }

  [[nodiscard]] bool boosts_hotwords() const override { return true; }

 private:
  mutable std::atomic<bool> told_ = false;
};

}  // namespace

std::unique_ptr<Model> load_audio8(const Checkpoint& checkpoint, const Device& device, const Precisions& precisions) {
  const Config& config = checkpoint.config;
  if (const auto adapter = config.find<std::string>("adapter_type"); adapter && adapter != "qwen3_asr_mlp_tower") {
    refuse(config, fmt::format("the adapter_type {}", *adapter));
  }
  // The tower is most of the work, so more rows would add memory and little speed.
  constexpr int kRowsPerStep = 8;
  const LlamaPlace place = {.kind = LlamaKind::qwen2,
                            .prefix = "language_model.model.",
                            .output = "language_model.lm_head",
                            .tied = config.find<bool>("tie_word_embeddings").value_or(false),
                            .rows_per_step = kRowsPerStep};
  const SpeechMarks marks = {.ends = {"<|im_end|>", "<|endoftext|>"},
                             .banned = {"<|audio|>", kUser, kAudioStart, kAudioEnd, kAssistant}};
  return load_speech_model(checkpoint, device, marks, [&](Weights& weights) {
    Senses senses = {.hearing = std::make_unique<Audio8Hearing>(checkpoint, precisions.encoder, weights),
                     .dictation = std::make_unique<Audio8Dictation>()};
    return read_llama(config, place, precisions.decoder, std::move(senses), weights);
  });
}

}  // namespace headrace::decoder
