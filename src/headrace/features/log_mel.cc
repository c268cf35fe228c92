// The transform runs as matrix products on the tuned kernels. The window is symmetric, so a frame is folded into an
// even half for the cosines and an odd half for the sines, which halves the work.

#include "headrace/features/log_mel.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "headrace/kernels/cpu/cpu_device.h"

namespace headrace {
namespace {

constexpr int kWindow = 400;
constexpr int kHalf = kWindow / 2;
constexpr int kFrequencies = kHalf + 1;
constexpr double kHighestHz = 8000;
constexpr float kLog10Floor = -10;
constexpr float kLog10Range = 8;

// [frequency][distance from the frame's centre], under a periodic Hann window. The centre is folded onto itself.
std::vector<float> folded_basis(double (*wave)(double)) {
  std::vector<float> basis;
  for (int frequency = 0; frequency < kFrequencies; ++frequency) {
    for (int distance = 0; distance < kHalf; ++distance) {
      const double angle = 2 * std::numbers::pi * distance / kWindow;
      const double window = (0.5 + 0.5 * std::cos(angle)) * (distance == 0 ? 0.5 : 1);
      basis.push_back(static_cast<float>(window * wave(angle * frequency)));
    }
  }
  return basis;
}

// Triangles of equal area on Slaney's scale, which is linear up to 1 kHz (mel 15) and logarithmic above.
std::vector<float> mel_filters(int bins) {
  const double log_step = std::log(6.4) / 27;
  const double highest_mel = 15 + std::log(kHighestHz / 1000) / log_step;
  const auto edge = [&](int index) {
    const double mel = highest_mel * index / (bins + 1);
    return mel < 15 ? mel * 1000 / 15 : 1000 * std::exp((mel - 15) * log_step);
  };
  std::vector<float> filters;
  for (int bin = 0; bin < bins; ++bin) {
    const double low = edge(bin);
    const double centre = edge(bin + 1);
    const double high = edge(bin + 2);
    for (int frequency = 0; frequency < kFrequencies; ++frequency) {
      const double hz = kHighestHz * frequency / kHalf;
      const double height = std::min((hz - low) / (centre - low), (high - hz) / (high - centre));
      filters.push_back(static_cast<float>(std::max(0.0, height) * 2 / (high - low)));
    }
  }
  return filters;
}

// The samples at [first, first + count) of a signal that is zero-padded to `length` and mirrored at both ends.
std::vector<float> excerpt(std::span<const float> samples, int length, int first, int count) {
  std::vector<float> result(count);
  for (int i = 0; i < count; ++i) {
    const auto index = static_cast<size_t>(first + i < length ? std::abs(first + i) : 2 * (length - 1) - (first + i));
    result[i] = index < samples.size() ? samples[index] : 0;
  }
  return result;
}

}  // namespace

LogMel::LogMel(int bins)
    : cpu_(make_cpu_device()),
      cosines_(make_layer(folded_basis(std::cos), kFrequencies)),
      sines_(make_layer(folded_basis(std::sin), kFrequencies)),
      filters_(make_layer(mel_filters(bins), bins)) {}

Linear LogMel::make_layer(const std::vector<float>& weights, int outputs) {
  const int inputs = static_cast<int>(weights.size()) / outputs;
  buffers_.push_back(cpu_->allocate(cpu_->packed_bytes(inputs, outputs, Precision::fp32)));
  cpu_->pack(weights, std::vector<float>(outputs), Precision::fp32, buffers_.back().get());
  return {buffers_.back().get(), inputs, outputs, Precision::fp32};
}

Features LogMel::compute(std::span<const float> samples, int frames) const {
  constexpr int kBlockFrames = 96;
  const int bins = filters_.outputs;
  Features features = {.values = std::vector<float>(static_cast<size_t>(frames) * bins, kLog10Floor), .cols = bins};
  const int length = std::max(frames * kHop, static_cast<int>(samples.size()));
  const int sounding = std::min(frames, ceil_div(static_cast<int>(samples.size()) + kHalf, kHop));

  ThreadPool alone(1, 0);
  const std::unique_ptr<Step> step = cpu_->make_step(alone, 0);
  std::vector<float> even;
  std::vector<float> odd;
  for (int first = 0; first < sounding; first += kBlockFrames) {
    const size_t count = std::min(kBlockFrames, sounding - first);
    const std::vector<float> signal =
        excerpt(samples, length, first * kHop - kHalf, static_cast<int>(count - 1) * kHop + kWindow);
    even.resize(count * kHalf);
    odd.resize(count * kHalf);
    for (size_t frame = 0; frame < count; ++frame) {
      const float* centre = &signal[frame * kHop + kHalf];
      for (int distance = 0; distance < kHalf; ++distance) {
        even[frame * kHalf + distance] = centre[distance] + centre[-distance];
        odd[frame * kHalf + distance] = centre[distance] - centre[-distance];
      }
    }

    const auto scope = step->scope();
    const auto apply = [&](const Linear& layer, const std::vector<float>& rows) {
      return step->download(step->linear(layer, step->upload(rows, layer.inputs), {}));
    };
    std::vector<float> power = apply(cosines_, even);
    std::ranges::transform(power, apply(sines_, odd), power.begin(), [](float a, float b) { return a * a + b * b; });
    std::ranges::transform(apply(filters_, power), features.values.begin() + ptrdiff_t{first} * bins, [](float mel) {
      return std::max(std::log(mel) * std::numbers::log10e_v<float>, kLog10Floor);
    });
  }

  const float lowest = std::ranges::max(features.values) - kLog10Range;
  for (float& value : features.values) value = (std::max(value, lowest) + 4) / 4;
  return features;
}

}  // namespace headrace
