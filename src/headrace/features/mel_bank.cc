// The transform runs as matrix products on the tuned kernels. The window is symmetric, so a frame is folded into an
// even half for the cosines and an odd half for the sines, which halves the work.

#include "headrace/features/mel_bank.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "headrace/kernels/cpu/cpu_device.h"

namespace headrace {
namespace {

int frequencies_of(const MelBank::Shape& shape) { return shape.transform / 2 + 1; }

// [frequency][distance from the frame's centre]. The centre is folded onto itself.
std::vector<float> folded_basis(const MelBank::Shape& shape, double (*wave)(double)) {
  std::vector<float> basis;
  for (int frequency = 0; frequency < frequencies_of(shape); ++frequency) {
    for (int distance = 0; distance < shape.window / 2; ++distance) {
      const double turn = 2 * std::numbers::pi * distance;
      const double window = (0.5 + 0.5 * std::cos(turn / shape.window)) * (distance == 0 ? 0.5 : 1);
      basis.push_back(static_cast<float>(window * wave(turn / shape.transform * frequency)));
    }
  }
  return basis;
}

std::vector<float> triangles(const MelBank::Shape& shape) {
  std::vector<float> filters;
  for (size_t bin = 0; bin + 2 < shape.edges.size(); ++bin) {
    const double low = shape.edges[bin];
    const double centre = shape.edges[bin + 1];
    const double high = shape.edges[bin + 2];
    for (int frequency = 0; frequency < frequencies_of(shape); ++frequency) {
      const double hz = MelBank::kHighestHz * frequency / (frequencies_of(shape) - 1);
      const double height = std::max(0.0, std::min((hz - low) / (centre - low), (high - hz) / (high - centre)));
      filters.push_back(static_cast<float>(shape.equal_areas ? height * 2 / (high - low) : height));
    }
  }
  return filters;
}

}  // namespace

MelBank::MelBank(const Shape& shape)
    : magnitudes_(shape.magnitudes),
      cpu_(make_cpu_device()),
      cosines_(make_layer(folded_basis(shape, std::cos), frequencies_of(shape))),
      sines_(make_layer(folded_basis(shape, std::sin), frequencies_of(shape))),
      filters_(make_layer(triangles(shape), static_cast<int>(shape.edges.size()) - 2)) {}

Linear MelBank::make_layer(const std::vector<float>& weights, int outputs) {
  const int inputs = static_cast<int>(weights.size()) / outputs;
  buffers_.push_back(cpu_->allocate(cpu_->packed_bytes(inputs, outputs, Precision::fp32)));
  cpu_->pack(weights, std::vector<float>(outputs), Precision::fp32, buffers_.back().get());
  return {buffers_.back().get(), inputs, outputs, Precision::fp32};
}

void MelBank::compute(Excerpt excerpt, std::span<float> out) const {
  constexpr int kBlockFrames = 96;
  const int half = cosines_.inputs;
  const int frames = static_cast<int>(out.size()) / bins();
  ThreadPool alone(1, 0);
  const std::unique_ptr<Step> step = cpu_->make_step(alone, 0);
  std::vector<float> even;
  std::vector<float> odd;
  for (int first = 0; first < frames; first += kBlockFrames) {
    const size_t count = std::min(kBlockFrames, frames - first);
    const std::vector<float> signal = excerpt(first * kHop - half, static_cast<int>(count - 1) * kHop + 2 * half);
    even.resize(count * half);
    odd.resize(count * half);
    for (size_t frame = 0; frame < count; ++frame) {
      const float* centre = &signal[frame * kHop + half];
      for (int distance = 0; distance < half; ++distance) {
        even[frame * half + distance] = centre[distance] + centre[-distance];
        odd[frame * half + distance] = centre[distance] - centre[-distance];
      }
    }

    const auto scope = step->scope();
    const auto apply = [&](const Linear& layer, const std::vector<float>& rows) {
      return step->download(step->linear(layer, step->upload(rows, layer.inputs), {}));
    };
    std::vector<float> power = apply(cosines_, even);
    std::ranges::transform(power, apply(sines_, odd), power.begin(), [](float a, float b) { return a * a + b * b; });
    if (magnitudes_) std::ranges::transform(power, power.begin(), [](float square) { return std::sqrt(square); });
    std::ranges::copy(apply(filters_, power), out.begin() + ptrdiff_t{first} * bins());
  }
}

}  // namespace headrace
