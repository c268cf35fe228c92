#pragma once

#include <memory>
#include <span>
#include <vector>

#include "headrace/base/function_ref.h"
#include "headrace/kernels/device.h"

namespace headrace {

// Spectra of 16 kHz audio under a periodic Hann window, through triangular filters. Safe from several threads.
class MelBank {
 public:
  static constexpr int kHop = 160;
  static constexpr double kHighestHz = 8000;

  struct Shape {
    int window = 0;
    int transform = 0;          // its length, to which the window is padded
    std::vector<double> edges;  // in hertz. A filter rises from one to the next, and falls to the one after
    bool equal_areas = false;   // of the filters, in place of equal heights
    bool magnitudes = false;    // in place of powers
  };

  // The samples at [first, first + count), which may lie outside the recording.
  using Excerpt = FunctionRef<std::vector<float>(int first, int count)>;

  explicit MelBank(const Shape& shape);

  [[nodiscard]] int bins() const { return filters_.outputs; }
  // Fills `out` with a row of bins for each frame. Frame i is centred on the sample i * kHop.
  void compute(Excerpt excerpt, std::span<float> out) const;

 private:
  Linear make_layer(const std::vector<float>& weights, int outputs);

  bool magnitudes_;
  std::unique_ptr<Device> cpu_;
  std::vector<Buffer> buffers_;
  Linear cosines_;
  Linear sines_;
  Linear filters_;
};

}  // namespace headrace
