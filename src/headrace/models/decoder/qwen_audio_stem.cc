// Time runs down a tensor's rows, and a convolution over rows takes three bands of frequency side by side. The bands
// are swept from the lowest up, so only three of each level exist at once: all of them would take 7 MB for each second.
//
// A chunk has room for 104 frames, which is 52, 26 and then 13 rows. Its spare rows stay zero, and so pad both chunks
// that they lie between.

#include "headrace/models/decoder/qwen_audio_stem.h"

#include <fmt/format.h>

#include <algorithm>

namespace headrace::decoder {
namespace {

constexpr int kTaps = 3;

// PyTorch stores an output's weights as [channel][band][tap], and our rows hold [tap][band][channel].
TableMaker channels_last(int outputs, int channels, int bands, int taps) {
  return [=](std::span<const float> stored) {
    const size_t inputs = static_cast<size_t>(channels) * bands * taps;
    std::vector<float> made(stored.begin(), stored.end());
    made.resize((inputs + 1) * outputs);  // with no biases stored, they are zero
    for (size_t first = 0, from = 0; first < inputs * outputs; first += inputs) {
      for (int channel = 0; channel < channels; ++channel) {
        for (int band = 0; band < bands; ++band) {
          for (int tap = 0; tap < taps; ++tap) made[first + (tap * bands + band) * channels + channel] = stored[from++];
        }
      }
    }
    return made;
  };
}

}  // namespace

struct QwenAudioStem::Sweep {
  int chunks;
  int chunk_frames;
  // The first holds every bin, after a column of zeros. The others hold the three bands that were last needed.
  std::array<Tensor, kLevels> inputs;
};

QwenAudioStem::QwenAudioStem(const Shape& shape, const std::string& prefix, Precision precision, Weights& weights)
    : shape_(shape) {
  // These layers are a twentieth of the tower's weights, and all else depends on them.
  const Precision wide = precision == Precision::int4 ? Precision::int8 : precision;
  for (int level = 0; level < kLevels; ++level) {
    const int inputs = level == 0 ? 1 : shape.channels;
    const std::string name = fmt::format("{}conv2d{}", prefix, level + 1);
    convolutions_[level] = weights.derived_linear(
        "channels last", {inputs * kTaps * kTaps, shape.channels, level == 0 ? Precision::fp32 : wide},
        channels_last(shape.channels, inputs, kTaps, kTaps),
        {{name + ".weight", {shape.channels, inputs, kTaps, kTaps}}, {name + ".bias", {shape.channels}}});
  }
  const int bands = shape.bins >> kLevels;
  const int inputs = shape.channels * bands;
  output_ = weights.derived_linear("channels last", {inputs, shape.width, wide},
                                   channels_last(shape.width, shape.channels, bands, 1),
                                   {{prefix + "conv_out.weight", {shape.width, inputs}}});
}

// A level is asked for its bands in order.
// NOLINTNEXTLINE(misc-no-recursion): one call for each level
void QwenAudioStem::convolve(Step& step, const Sweep& sweep, int level, int band, const Tensor& out) const {
  Tensor input = sweep.inputs[level];
  if (level == 0) {
    input = input.columns(2 * band, kTaps);
  } else {
    step.copy_rows(input.part(2, kTaps), input.part(0, kTaps));
    convolve(step, sweep, level - 1, 2 * band, input.part(1, kTaps));
    convolve(step, sweep, level - 1, 2 * band + 1, input.part(2, kTaps));
  }
  const auto scope = step.scope();
  const Tensor made =
      step.linear(convolutions_[level], input, {.activation = Activation::gelu, .taps = kTaps, .stride = 2});
  const int rows = ceil_div(sweep.chunk_frames, 2 << level);
  for (int first = 0; first < made.rows; first += made.rows / sweep.chunks) {
    step.copy_rows(made.slice(first, rows), out.slice(first, rows));
  }
}

void QwenAudioStem::add(Step& step, std::span<const float> frames, int chunk_frames, const Tensor& x) const {
  constexpr int kRoom = kChunkRows * kFramesPerRow;
  const auto scope = step.scope();
  const Tensor mels = step.upload(frames, shape_.bins);
  Sweep sweep = {.chunks = ceil_div(mels.rows, kChunkFrames), .chunk_frames = chunk_frames};
  for (int level = 0; level < kLevels; ++level) {
    const int cols = level == 0 ? 1 + shape_.bins : kTaps * shape_.channels;
    sweep.inputs[level] = step.zeros(sweep.chunks * (kRoom >> level), cols);
  }
  for (int chunk = 0; chunk < sweep.chunks; ++chunk) {
    const int count = std::min(kChunkFrames, mels.rows - chunk * kChunkFrames);
    step.copy_rows(mels.slice(chunk * kChunkFrames, count),
                   sweep.inputs[0].slice(chunk * kRoom, count).columns(1, shape_.bins));
  }

  const int bands = shape_.bins >> kLevels;
  const Tensor all = step.zeros(sweep.chunks * kChunkRows, bands * shape_.channels);
  for (int band = 0; band < bands; ++band) convolve(step, sweep, kLevels - 1, band, all.part(band, bands));
  step.linear_add(output_, all.slice(0, x.rows), x, {});
}

}  // namespace headrace::decoder
