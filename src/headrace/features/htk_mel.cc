#include "headrace/features/htk_mel.h"

#include <algorithm>
#include <cmath>

namespace headrace {
namespace {

constexpr int kWindow = 320;
constexpr float kFloor = 0.001F;

std::vector<double> edges_of(int bins) {
  constexpr double kKneeHz = 700;
  std::vector<double> edges(bins + 2);
  for (int i = 0; i < bins + 2; ++i) {
    edges[i] = kKneeHz * std::expm1(std::log1p(MelBank::kHighestHz / kKneeHz) * i / (bins + 1));
  }
  return edges;
}

}  // namespace

HtkMel::HtkMel(int bins) : bank_({.window = kWindow, .transform = 512, .edges = edges_of(bins), .magnitudes = true}) {}

Features HtkMel::compute(std::span<const float> samples) const {
  // The reference asks for one sample more than the window takes.
  const int frames = ceil_div(std::max(static_cast<int>(samples.size()) - kWindow / 2, 0), MelBank::kHop);
  Features features = {.values = std::vector<float>(static_cast<size_t>(frames) * bank_.bins()), .cols = bank_.bins()};
  const auto excerpt = [&](int first, int count) {
    std::vector<float> signal(count);
    const int silent = std::max(-first, 0);
    std::ranges::copy(samples.subspan(first + silent, count - silent), signal.begin() + silent);
    return signal;
  };
  bank_.compute(excerpt, features.values);
  for (float& value : features.values) value = std::log(value + kFloor);
  return features;
}

}  // namespace headrace
