#pragma once

#include <array>
#include <span>
#include <string>

#include "headrace/checkpoint/weights.h"

namespace headrace::decoder {

// Three 3×3 convolutions of stride 2 over time and frequency, and a linear layer. Each chunk of frames is taken by
// itself.
class QwenAudioStem {
 public:
  static constexpr int kChunkFrames = 100;
  static constexpr int kChunkRows = 13;

  struct Shape {
    int bins = 0;
    int channels = 0;
    int width = 0;
  };

  QwenAudioStem(const Shape& shape, const std::string& prefix, Precision precision, Weights& weights);

  static int rows_for(int frames) {
    return frames / kChunkFrames * kChunkRows + ceil_div(frames % kChunkFrames, kFramesPerRow);
  }

  // Adds the frames' rows to `x`. Each chunk is filled with zeros to `chunk_frames` before the first convolution.
  void add(Step& step, std::span<const float> frames, int chunk_frames, const Tensor& x) const;

 private:
  static constexpr int kLevels = 3;
  static constexpr int kFramesPerRow = 1 << kLevels;

  struct Sweep;
  void convolve(Step& step, const Sweep& sweep, int level, int band, const Tensor& out) const;

  Shape shape_;
  std::array<Linear, kLevels> convolutions_;
  Linear output_;
};

}  // namespace headrace::decoder
