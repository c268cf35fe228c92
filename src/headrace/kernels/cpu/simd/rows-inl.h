// Passes over one row, whose width is a multiple of kWidthMultiple.

constexpr int kActivationLimit = 127;

template <class Math>
int words_for(int inputs) {
  return round_up(inputs, kWidthMultiple) / Math::kValuesPerWord;
}

// Of `term` for each vector of a row, in two chains so that an addition seldom waits for the last.
template <class Term>
HWY_INLINE float mean_of(const float* x, int width, const Term& term) {
  std::array<Floats, 2> sums = {splat(0), splat(0)};
  int i = 0;
  for (; i + 2 * kLanes <= width; i += 2 * kLanes)
    sums = {sums[0] + term(load(x + i)), sums[1] + term(load(x + i + kLanes))};
  if (i < width) sums[0] += term(load(x + i));
  return hn::ReduceSum(kFloats, sums[0] + sums[1]) / static_cast<float>(width);
}

void normalise(const float* x, int width, const Norm& norm, float* out) {
  const bool centred = norm.bias != nullptr;
  const Floats mean = splat(centred ? mean_of(x, width, [](Floats value) HWY_ATTR { return value; }) : 0);
  const float variance = mean_of(x, width, [&](Floats value) HWY_ATTR { return (value - mean) * (value - mean); });
  const Floats gain = splat(norm.gain / std::sqrt(variance + norm.epsilon));
  for (int i = 0; i < width; i += kLanes) {
    store(hn::MulAdd((load(x + i) - mean) * gain, load(norm.scale + i), centred ? load(norm.bias + i) : splat(0)),
          out + i);
  }
}

void activate_row(Activation activation, float* x, int width) {
  for (int i = 0; i < width; i += kLanes) store(activate(activation, load(x + i)), x + i);
}

// Both sides of an int8 product are first multiplied by a Hadamard matrix. That leaves the product as it was, times
// the matrix's size, but spreads an outlier over many values, so that it no longer sets the step for its whole row.
// The values that are mixed lie kWidthMultiple apart, which takes additions and no shuffles.
int rotation_size(int width) { return std::min(16, 1 << std::countr_zero(unsigned(width / kWidthMultiple))); }

template <int kSize>
HWY_INLINE float rotate_by(const float* x, int width, float* out) {
  Floats largest = splat(0);
  for (int block = 0; block < width; block += kSize * kWidthMultiple) {
    for (int first = block; first < block + kWidthMultiple; first += kLanes) {
      std::array<Floats, kSize> values;
#pragma unroll
      for (int i = 0; i < kSize; ++i) values[i] = load(x + first + i * kWidthMultiple);
#pragma unroll
      for (int half = 1; half < kSize; half *= 2) {
#pragma unroll
        for (int i = 0; i < kSize; ++i) {
          if ((i & half) != 0) continue;
          const Floats difference = values[i] - values[i + half];
          values[i] += values[i + half];
          values[i + half] = difference;
        }
      }
#pragma unroll
      for (int i = 0; i < kSize; ++i) {
        store(values[i], out + first + i * kWidthMultiple);
        largest = hn::Max(largest, hn::Abs(values[i]));
      }
    }
  }
  return hn::ReduceMax(kFloats, largest);
}

// Returns the largest magnitude. `out` may be `x`.
float rotate(const float* x, int width, float* out) {
  switch (rotation_size(width)) {
    case 16:
      return rotate_by<16>(x, width, out);
    case 8:
      return rotate_by<8>(x, width, out);
    case 4:
      return rotate_by<4>(x, width, out);
    case 2:
      return rotate_by<2>(x, width, out);
    default:
      return rotate_by<1>(x, width, out);
  }
}

// The step between integers when `largest` becomes `limit`. Never 0, so that it can be divided by.
float step_for(float largest, int limit) { return std::max(largest, 1e-20F) / static_cast<float>(limit); }

HWY_INLINE void store_low_bytes(Words values, void* to) {
  const hn::Rebind<uint8_t, hn::ScalableTag<Word>> narrow;
  hn::StoreU(hn::TruncateTo(narrow, hn::BitCast(hn::ScalableTag<uint32_t>(), values)), narrow,
             static_cast<uint8_t*>(to));
}

// Writes a row of activations as words, and returns the factor that restores them. `spare` may be `x`.
template <class Math>
float encode_row(const float* x, int width, float* spare, Word* out) {
  if constexpr (!Math::kQuantised) {
    std::memcpy(out, x, width * sizeof(float));
    return 1;
  } else {
    const float step = step_for(rotate(x, width, spare), kActivationLimit);
    const Floats gain = splat(1 / step);
    for (int i = 0; i < width; i += kLanes) {
      store_low_bytes(round_to_words(hn::MulAdd(load(spare + i), gain, splat(Math::kZeroPoint))), out + i / 4);
    }
    return step;
  }
}
