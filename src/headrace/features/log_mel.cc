#include "headrace/features/log_mel.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace headrace {
namespace {

constexpr int kWindow = 400;
constexpr float kLog10Floor = -10;
constexpr float kLog10Range = 8;

// Slaney's scale is linear up to 1 kHz (mel 15) and logarithmic above.
std::vector<double> edges_of(int bins) {
  const double log_step = std::log(6.4) / 27;
  const double highest_mel = 15 + std::log(MelBank::kHighestHz / 1000) / log_step;
  std::vector<double> edges(bins + 2);
  for (int i = 0; i < bins + 2; ++i) {
    const double mel = highest_mel * i / (bins + 1);
    edges[i] = mel < 15 ? mel * 1000 / 15 : 1000 * std::exp((mel - 15) * log_step);
  }
  return edges;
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
    : bank_({.window = kWindow, .transform = kWindow, .edges = edges_of(bins), .equal_areas = true}) {}

Features LogMel::compute(std::span<const float> samples, int frames) const {
  const int bins = bank_.bins();
  Features features = {.values = std::vector<float>(static_cast<size_t>(frames) * bins, kLog10Floor), .cols = bins};
  const int length = std::max(frames * kHop, static_cast<int>(samples.size()));
  const size_t sounding = std::min(frames, ceil_div(static_cast<int>(samples.size()) + kWindow / 2, kHop));
  const std::span<float> mels = std::span(features.values).first(sounding * bins);
  bank_.compute([&](int first, int count) { return excerpt(samples, length, first, count); }, mels);
  for (float& mel : mels) mel = std::max(std::log(mel) * std::numbers::log10e_v<float>, kLog10Floor);

  const float lowest = std::ranges::max(features.values) - kLog10Range;
  for (float& value : features.values) value = (std::max(value, lowest) + 4) / 4;
  return features;
}

}  // namespace headrace
