#pragma once

// What Gemma 4's decoder and towers have in common.

#include <string>
#include <vector>

#include "headrace/checkpoint/weights.h"

namespace headrace::decoder {

// The tokens that stand before, for and after some media in a prompt.
struct GemmaTokens {
  explicit GemmaTokens(const Config& config);

  int image_start, image, video, image_end;
  int audio_start, audio, audio_end;
};

// A config's text_config, or itself if it has none.
Config text_config_of(const Config& config);

// For the small layers that Google's own quantised releases keep at 8 bits or more.
constexpr Precision at_least_int8(Precision precision) {
  return precision == Precision::int4 ? Precision::int8 : precision;
}

const float* constant_row(Weights& weights, int width, float value);
Norm unscaled_norm(Weights& weights, int width, float epsilon);
// The kernels divide scores by the root of the head size, and Gemma does not, so this multiplies by it.
Norm query_norm(Weights& weights, const std::string& module, int head_size, float epsilon);
float read_number(Weights& weights, const std::string& tensor, const std::vector<int64_t>& shape);

// A tower's layers, which have no biases and may clamp what goes in and out.
struct TowerLayers {
  Weights& weights;
  Precision precision;
  bool clipped;

  // Several modules become one layer, as in Weights::linear.
  [[nodiscard]] Linear read(const std::vector<std::string>& modules, int inputs, int outputs) const;
};

}  // namespace headrace::decoder
