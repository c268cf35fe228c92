#pragma once

#include <string>
#include <vector>

#include "headrace/features/log_mel.h"
#include "headrace/models/decoder/qwen_audio_stem.h"

namespace headrace::decoder {

// Qwen3-ASR's log-mel and encoder, which Audio8 has too.
class QwenAudioTower {
 public:
  struct Place {
    std::string prefix;  // of its tensors' names
    std::string first_projection = prefix + "proj1";
    std::string second_projection = prefix + "proj2";
    int least_samples = 0;    // a shorter sound is filled with silence
    bool whole_chunk = true;  // whether a sound of less than one chunk is convolved as a whole one
  };

  // `config` is the tower's own section. Throws UsageError for a setting that we do not implement.
  QwenAudioTower(const Checkpoint& checkpoint, const Config& config, const Place& place, Precision precision,
                 Weights& weights);

  [[nodiscard]] int width() const { return second_projection_.outputs; }

  [[nodiscard]] Features features_of(std::span<const float> samples) const;
  // It has QwenAudioStem::rows_for() the frames.
  Tensor encode(Step& step, const Features& sound) const;

 private:
  struct Layer {
    Norm attention_norm, mlp_norm;
    Linear qkv, attention_out, up, down;
  };

  QwenAudioStem::Shape shape_;
  QwenAudioStem stem_;
  LogMel log_mel_;
  int least_samples_ = 0;
  bool whole_chunk_;
  int block_chunks_;  // that attend to one another
  int heads_;
  Activation activation_;
  Precision precision_;

  Table positions_;
  std::vector<Layer> layers_;
  Norm norm_;
  Linear first_projection_, second_projection_;
};

}  // namespace headrace::decoder
