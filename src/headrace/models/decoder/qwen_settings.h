#pragma once

#include <array>
#include <vector>

#include "headrace/checkpoint/checkpoint.h"
#include "headrace/features/picture.h"
#include "headrace/kernels/step.h"

namespace headrace::decoder {

// What the configs of Qwen3-VL and Qwen3.5 say of their tower and their preprocessing.
struct QwenSettings {
  // Of a still, or of all the frames of a video.
  struct Pixels {
    double least;
    double most;
  };

  // Throws UsageError for a setting that we do not implement.
  QwenSettings(const Checkpoint& checkpoint, int decoder_width);

  // In pixels, of the square that becomes one token.
  [[nodiscard]] int token_side() const { return patch * merge; }

  int patch;  // in pixels
  int depth;  // frames in a patch
  int merge;
  int width;
  int hidden;
  int layers;
  int heads;
  int table_side;  // of the square of learned positions
  int out_width;
  float theta;
  Activation activation;
  std::vector<int> deep_layers;  // after each of these, the tower's rows also go to one of the decoder's first layers

  int still_token;
  int video_token;
  int opening_token;
  int closing_token;

  Pixels still_pixels;
  Pixels video_pixels;
  int capped_tokens = 0;  // if not 0, the processor caps a frame at so many
  int frame_pixels = 0;   // if not 0, the most for each frame, in place of the most for all
  FrameChoice frames;
  // For each colour, in steps of a byte.
  std::array<float, 3> mean;
  std::array<float, 3> deviation;
};

}  // namespace headrace::decoder
