// Vector types, and functions of each lane.

namespace hn = hwy::HWY_NAMESPACE;

constexpr hn::ScalableTag<float> kFloats;
constexpr hn::ScalableTag<Word> kWords;
constexpr hn::ScalableTag<int16_t> kShorts;
constexpr hn::ScalableTag<uint8_t> kBytes;
using Floats = hn::Vec<hn::ScalableTag<float>>;
using Words = hn::Vec<hn::ScalableTag<Word>>;
constexpr int kLanes = hn::MaxLanes(kFloats);

HWY_INLINE Floats splat(float value) { return hn::Set(kFloats, value); }
HWY_INLINE Floats load(const float* from) { return hn::LoadU(kFloats, from); }
HWY_INLINE Words load(const Word* from) { return hn::LoadU(kWords, from); }
HWY_INLINE void store(Floats value, float* to) { hn::StoreU(value, kFloats, to); }
HWY_INLINE void store(Words value, Word* to) { hn::StoreU(value, kWords, to); }

// For rows that lie pages apart, which the hardware does not foresee.
HWY_INLINE void prefetch(const float* values, int count) {
  for (int i = 0; i < count; i += 16) __builtin_prefetch(values + i);
}

// Brings tensors into L2, a few rows at each of so many turns.
class RowFetcher {
 public:
  RowFetcher(std::span<const Tensor> tensors, int turns) : tensors_(tensors) {
    for (const Tensor& tensor : tensors) rows_per_turn_ += tensor.rows;
    rows_per_turn_ = ceil_div(rows_per_turn_, turns);
  }

  HWY_INLINE void take_turn() {
    for (int left = rows_per_turn_; left > 0 && !tensors_.empty();) {
      const Tensor& tensor = tensors_.front();
      for (; left > 0 && row_ < tensor.rows; --left, ++row_) {
        for (int i = 0; i < tensor.cols; i += 16) __builtin_prefetch(tensor.row(row_) + i, 0, 2);
      }
      if (row_ < tensor.rows) return;
      tensors_ = tensors_.subspan(1);
      row_ = 0;
    }
  }

 private:
  std::span<const Tensor> tensors_;
  int row_ = 0;
  int rows_per_turn_ = 0;
};

// For values that fit, which saves the range checks of NearestInt.
HWY_INLINE Words round_to_words(Floats x) {
#if HWY_TARGET == HWY_AVX3
  return Words{_mm512_cvtps_epi32(x.raw)};
#elif HWY_TARGET == HWY_AVX2
  return Words{_mm256_cvtps_epi32(x.raw)};
#else
  return hn::NearestInt(x);
#endif
}

// Rows become columns.
HWY_INLINE void transpose(std::array<Words, kLanes>& rows) {
#pragma unroll
  for (int round = 1; round < kLanes; round *= 2) {
    const std::array<Words, kLanes> old = rows;
#pragma unroll
    for (int i = 0; i < kLanes / 2; ++i) {
      rows[2 * i] = hn::InterleaveWholeLower(kWords, old[i], old[i + kLanes / 2]);
      rows[2 * i + 1] = hn::InterleaveWholeUpper(kWords, old[i], old[i + kLanes / 2]);
    }
  }
}

// c0 + c1 x + c2 x^2 + ...
template <class... Rest>
HWY_INLINE Floats polynomial(Floats x, float c0, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return splat(c0);
  } else {
    return hn::MulAdd(polynomial(x, rest...), x, splat(c0));
  }
}

// 2^x for x below 127, from a polynomial for 2^f on [0, 1).
template <class... Coefficients>
HWY_INLINE Floats exp2_with(Floats x, Coefficients... coefficients) {
#if HWY_TARGET == HWY_AVX3
  const Floats fraction{_mm512_reduce_ps(x.raw, _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC)};
  return Floats{_mm512_scalef_ps(polynomial(fraction, coefficients...).raw, x.raw)};
#else
  x = hn::Max(x, splat(-126));
  const Floats whole = hn::Floor(x);
  const Words mantissa = hn::BitCast(kWords, polynomial(x - whole, coefficients...));
  return hn::BitCast(kFloats, mantissa + hn::ShiftLeft<23>(hn::ConvertInRangeTo(kWords, whole)));
#endif
}

// Minimax fits. The relative error is under 2e-7. It stops falling at 2^-60, which keeps products of the result away
// from the slow denormal range.
HWY_INLINE Floats exp2(Floats x) {
  return exp2_with(hn::Max(x, splat(-60)), 0.999999925F, 0.693153071F, 0.240153624F, 0.0558263084F, 0.00898934228F,
                   0.00187757882F);
}

// The relative error is under 0.002, for results that are rounded to 8 bits.
HWY_INLINE Floats coarse_exp2(Floats x) { return exp2_with(x, 1.00172325F, 0.65764048F, 0.337188286F); }

// x Phi(x) is max(x, 0) - |x| Phi(-|x|), and the logarithm of that tail is nearly a polynomial: no division and no
// branch. The absolute error is under 1e-6.
HWY_INLINE Floats gelu(Floats x) {
  const Floats size = hn::Abs(x);
  const Floats log2_tail =
      polynomial(size, -1.00000328F, -1.15101808F, -0.459526364F, -0.0522208002F, 0.00722959359F, -0.000492501628F);
  return hn::NegMulAdd(size, exp2(log2_tail), hn::Max(x, splat(0)));
}

// The absolute error is under 0.0004, for results that are rounded to 8 bits.
HWY_INLINE Floats coarse_gelu(Floats x) {
  const Floats size = hn::Min(hn::Abs(x), splat(8));
  const Floats log2_tail = polynomial(size, -1.00274681F, -1.13183991F, -0.49646919F, -0.02549796F);
  return hn::NegMulAdd(size, coarse_exp2(log2_tail), hn::Max(x, splat(0)));
}

// `factor` times the logistic function of x.
HWY_INLINE Floats times_sigmoid(Floats factor, Floats x) {
  return factor / (splat(1) + exp2(hn::Min(x * splat(-std::numbers::log2e_v<float>), splat(126))));
}

HWY_INLINE Floats soft_cap(Floats x, float cap) { return hn::Tanh(kFloats, x * splat(1 / cap)) * splat(cap); }

HWY_INLINE Floats clamp(Floats x, Bounds bounds) { return hn::Min(hn::Max(x, splat(bounds.low)), splat(bounds.high)); }

HWY_INLINE Floats activate(Activation activation, Floats x) {
  switch (activation) {
    case Activation::gelu:
      return gelu(x);
    case Activation::gelu_tanh: {
      constexpr float kTwiceRoot = 1.5957691216F;  // 2 sqrt(2 / pi), since (1 + tanh(u)) / 2 is the logistic of 2u
      return times_sigmoid(x, x * polynomial(x * x, kTwiceRoot, kTwiceRoot * 0.044715F));
    }
    case Activation::relu:
      return hn::Max(x, splat(0));
    case Activation::swish:
      return times_sigmoid(x, x);
    case Activation::sigmoid:
      return times_sigmoid(splat(1), x);
    case Activation::none:
      break;
  }
  return x;
}
