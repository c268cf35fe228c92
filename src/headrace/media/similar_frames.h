#pragma once

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "headrace/features/resize.h"

namespace headrace {

// Small copies are compared, which averages out noise. It is their greatest difference that counts, so that a small
// thing which moves before a still background is not missed.
class SimilarFrames {
 public:
  explicit SimilarFrames(double share) : most_difference_(255 * share) {}

  // Whether it is like the last picture for which this was false.
  bool repeats(const Picture& picture) {
    constexpr int kSide = 32;
    if (most_difference_ == 0) return false;
    Picture small = resized(picture, kSide, kSide);
    if (std::ranges::equal(small.rgb, shown_.rgb, [&](int a, int b) { return std::abs(a - b) <= most_difference_; })) {
      return true;
    }
    shown_ = std::move(small);
    return false;
  }

 private:
  double most_difference_;
  Picture shown_;
};

}  // namespace headrace
