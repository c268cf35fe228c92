// A picture is resized across and then down, in fixed point, and rounded to bytes after each pass. Both passes mix
// whole lines of bytes: for the first, a strip of rows is turned on its side. Sums are exact, so every CPU gives the
// same bytes.

#include "headrace/features/resize.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <numbers>
#include <span>

#define HWY_DISABLED_TARGETS \
  (HWY_SSSE3 | HWY_SSE4 | HWY_AVX3 | HWY_AVX3_DL | HWY_AVX3_ZEN4 | HWY_AVX3_SPR | HWY_AVX10_2 | HWY_ALL_SVE)
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "headrace/features/resize.cc"
#include <hwy/foreach_target.h>

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace headrace::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// `lines` holds a line of `length` bytes for each weight. The weights have `bits` bits after the point.
void mix_lines(const uint8_t* lines, size_t length, std::span<const int32_t> weights, int bits, uint8_t* out) {
  constexpr hn::ScalableTag<int32_t> kWords;
  constexpr hn::Rebind<uint8_t, hn::ScalableTag<int32_t>> kBytes;
  constexpr size_t kLanes = hn::MaxLanes(kWords);
  constexpr size_t kVectors = 4;
  const int32_t half = 1 << (bits - 1);
  size_t at = 0;
  for (; at + kVectors * kLanes <= length; at += kVectors * kLanes) {
    std::array<hn::Vec<hn::ScalableTag<int32_t>>, kVectors> sums;
    sums.fill(hn::Set(kWords, half));
    for (size_t line = 0; line < weights.size(); ++line) {
      for (size_t v = 0; v < kVectors; ++v) {
        const auto values = hn::PromoteTo(kWords, hn::LoadU(kBytes, lines + line * length + at + v * kLanes));
        sums[v] = hn::MulAdd(values, hn::Set(kWords, weights[line]), sums[v]);
      }
    }
    for (size_t v = 0; v < kVectors; ++v) {
      hn::StoreU(hn::DemoteTo(kBytes, hn::ShiftRightSame(sums[v], bits)), kBytes, out + at + v * kLanes);
    }
  }
  for (; at < length; ++at) {
    int32_t sum = half;
    for (size_t line = 0; line < weights.size(); ++line) sum += weights[line] * lines[line * length + at];
    out[at] = std::clamp(sum >> bits, 0, 255);
  }
}

}  // namespace
}  // namespace headrace::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace headrace {
namespace {

HWY_EXPORT(mix_lines);

constexpr size_t kChannels = 3;

double lanczos(double x) {
  constexpr double kLobes = 3;
  const auto sinc = [](double at) { return at == 0 ? 1 : std::sin(at * std::numbers::pi) / (at * std::numbers::pi); };
  return std::abs(x) < kLobes ? sinc(x) * sinc(x / kLobes) : 0;
}

// Keys' cubic, with a = -0.5.
double bicubic(double x) {
  x = std::abs(x);
  if (x < 1) return (1.5 * x - 2.5) * x * x + 1;
  return x < 2 ? ((-0.5 * x + 2.5) * x - 4) * x + 2 : 0;
}

// Makes `to` lines out of `from`.
class Filter {
 public:
  Filter(int from, int to, Resampling resampling) {
    const auto shape = resampling == Resampling::lanczos ? lanczos : bicubic;
    const double reach = resampling == Resampling::lanczos ? 3 : 2;
    const double scale = static_cast<double>(from) / to;
    const double widening = std::max(scale, 1.0);
    std::vector<double> exact;
    for (int line = 0; line < to; ++line) {
      const double centre = scale * (line + 0.5);
      const int first = std::max(static_cast<int>(std::floor(centre - reach * widening + 0.5)), 0);
      const int end = std::min(static_cast<int>(std::floor(centre + reach * widening + 0.5)), from);
      windows_.push_back({first, end - first, exact.size()});
      double total = 0;
      for (int at = first; at < end; ++at) total += exact.emplace_back(shape((at - centre + 0.5) * (1 / widening)));
      for (double& weight : std::span(exact).last(end - first)) weight /= total;
    }
    // PyTorch keeps as many bits as leave the largest weight within 16.
    constexpr int kMostBits = 22;
    const double largest = std::ranges::max(exact);
    while (bits_ < kMostBits && std::lround(std::ldexp(largest, bits_ + 1)) <= INT16_MAX) ++bits_;
    for (const double weight : exact) weights_.push_back(static_cast<int32_t>(std::lround(std::ldexp(weight, bits_))));
  }

  void apply(const uint8_t* lines, size_t length, uint8_t* out) const {
    const auto mix = HWY_DYNAMIC_POINTER(mix_lines);
    for (const Window& window : windows_) {
      mix(lines + window.first * length, length, std::span(weights_).subspan(window.weights, window.count), bits_, out);
      out += length;
    }
  }

 private:
  struct Window {
    int first;
    int count;
    size_t weights;
  };

  std::vector<Window> windows_;
  std::vector<int32_t> weights_;
  int bits_ = 0;
};

Picture blank(int width, int height) { return {width, height, std::vector<uint8_t>(kChannels * width * height)}; }

// Strides are in pixels.
void transpose(const uint8_t* from, size_t from_stride, size_t rows, size_t cols, uint8_t* to, size_t to_stride) {
  constexpr size_t kBlock = 8;  // rows of a power of two compete for a few cache sets, so few are open at a time
  for (size_t top = 0; top < rows; top += kBlock) {
    const size_t bottom = std::min(top + kBlock, rows);
    for (size_t col = 0; col < cols; ++col) {
      for (size_t row = top; row < bottom; ++row) {
        std::memcpy(to + (col * to_stride + row) * kChannels, from + (row * from_stride + col) * kChannels, kChannels);
      }
    }
  }
}

Picture with_width(const Picture& picture, int width, Resampling resampling) {
  constexpr int kStripRows = 32;
  const Filter filter(picture.width, width, resampling);
  Picture out = blank(width, picture.height);
  const int strip_rows = std::min(kStripRows, picture.height);
  Picture strip = blank(strip_rows, picture.width);
  Picture mixed = blank(strip_rows, width);
  for (int top = 0; top < picture.height; top += strip_rows) {
    const int rows = std::min(strip_rows, picture.height - top);
    transpose(&picture.rgb[kChannels * top * picture.width], picture.width, rows, picture.width, strip.rgb.data(),
              strip_rows);
    filter.apply(strip.rgb.data(), kChannels * strip_rows, mixed.rgb.data());
    transpose(mixed.rgb.data(), strip_rows, width, rows, &out.rgb[kChannels * top * width], width);
  }
  return out;
}

Picture with_height(const Picture& picture, int height, Resampling resampling) {
  Picture out = blank(picture.width, height);
  Filter(picture.height, height, resampling).apply(picture.rgb.data(), kChannels * picture.width, out.rgb.data());
  return out;
}

}  // namespace

Picture resized(const Picture& picture, int width, int height, Resampling resampling) {
  if (height == picture.height) return width == picture.width ? picture : with_width(picture, width, resampling);
  if (width == picture.width) return with_height(picture, height, resampling);
  return with_height(with_width(picture, width, resampling), height, resampling);
}

Picture cropped(const Picture& picture, int left, int top, int width, int height) {
  Picture out = blank(width, height);
  for (size_t row = 0; row < static_cast<size_t>(height); ++row) {
    std::copy_n(&picture.rgb[((top + row) * picture.width + left) * kChannels], width * kChannels,
                &out.rgb[row * width * kChannels]);
  }
  return out;
}

}  // namespace headrace
#endif
