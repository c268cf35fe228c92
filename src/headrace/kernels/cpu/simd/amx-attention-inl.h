// An encoder's attention on AMX, at bf16. The products are so quick there that the softmax is what counts, so it is cut
// down to three instructions for each 16 scores:
//
// - The keys' mean is taken out, so a row's scores average 0, and bf16 has the range for their exponentials as they
//   are. No maximum is sought and nothing is rescaled. The rare row that overflows is done again, below its peak.
// - Queries are scaled so that a rounded score is, nearly, the bits of its exponential. A table mends the mantissa.
// - The values have a column of ones, which gives the weights' total.

#if HWY_TARGET == HWY_AVX3

constexpr int kMantissas = 128;  // of bf16

// Keys lie in strips of [key_depth][kSquareSide keys], and then values in strips of [keys / 2][kSquareSide columns].
struct Bf16Head {
  Bf16Head(int length, int head_size)
      : keys(round_up(length, kSquareSide)),
        key_depth(round_up(head_size, 2 * kMatrixSide) / 2),
        columns(head_size + kMatrixSide) {}

  // In words from the head's start.
  [[nodiscard]] ptrdiff_t key_strip(int key) const { return ptrdiff_t{key} * key_depth; }
  [[nodiscard]] ptrdiff_t value_word(int key, int column) const {
    return key_strip(keys) + (ptrdiff_t{column / kSquareSide} * keys + key) / 2 * kSquareSide + column % kSquareSide;
  }

  int keys;
  int key_depth;
  int columns;
};

size_t bf16_head_bytes(const MemoryShape& shape) {
  const Bf16Head layout(shape.length, shape.head_size);
  return layout.value_word(0, round_up(layout.columns, kSquareSide)) * sizeof(Word);
}

// Each word holds a lane of both.
HWY_INLINE Words bf16_pairs(Floats low, Floats high) {
  const hn::ScalableTag<uint32_t> tag;
  const auto rounded = [&](Floats x) { return hn::BitCast(tag, x) + hn::Set(tag, 0x8000); };
  return hn::BitCast(kWords, hn::OrAnd(hn::ShiftRight<16>(rounded(low)), rounded(high), hn::Set(tag, 0xffff0000)));
}

// Of a query or a key: the words from `k` on, for values that `value` reads a vector at a time.
template <class Value>
HWY_INLINE Words bf16_words(int k, int size, const Value& value) {
  return bf16_pairs(value(2 * k), 2 * k + kLanes < size ? value(2 * k + kLanes) : splat(0));
}

void remember_bf16(const Tensor& keys, const Tensor& values, std::byte* head, Arena& scratch) {
  const Arena::Scope scope(scratch);
  const Bf16Head layout(keys.rows, keys.cols);
  auto* words = reinterpret_cast<Word*>(head);
  auto* means = scratch.take<float>(keys.cols);
  column_means<DotMath>(keys, means);
  for (int first = 0; first < layout.keys; first += kLanes) {
    for (int k = 0; k < layout.key_depth; k += kLanes) {
      std::array<Words, kLanes> square;
#pragma unroll
      for (int r = 0; r < kLanes; ++r) {
        const auto centred = [&](int i) HWY_ATTR { return load(keys.row(first + r) + i) - load(means + i); };
        square[r] = first + r < keys.rows ? bf16_words(k, keys.cols, centred) : hn::Zero(kWords);
      }
      transpose(square);
      Word* strip = words + layout.key_strip(first / kSquareSide * kSquareSide) + first % kSquareSide;
#pragma unroll
      for (int r = 0; r < kLanes; ++r) store(square[r], strip + (k + r) * kSquareSide);
    }
  }

  // Two vectors of scores are narrowed by taking four lanes of each in turn. That is the order of a strip's values.
  for (int slot = 0; slot < layout.keys; slot += 2) {
    const int key = slot / kSquareSide * kSquareSide + slot / 4 % 2 * kLanes + slot % kSquareSide / 8 * 4 + slot % 4;
    for (const int ahead : {key + kSquareSide, key + kSquareSide + 1}) {
      prefetch(values.row(std::min(ahead, values.rows - 1)), values.cols);
    }
    for (int i = 0; i < layout.columns; i += kLanes) {
      const auto value = [&](int row) HWY_ATTR {
        if (row >= values.rows) return splat(0);
        return i < values.cols ? load(values.row(row) + i) : splat(1);
      };
      store(bf16_pairs(value(key), value(key + 1)), words + layout.value_word(slot, i));
    }
  }
}

// For each mantissa m of a rounded score, what takes it to the mantissa of 2^(m / kMantissas).
const std::array<int8_t, kMantissas>& mantissa_corrections() {
  static const auto table = [] {
    std::array<int8_t, kMantissas> made{};
    for (int m = 0; m < kMantissas; ++m) {
      made[m] = static_cast<int8_t>(kMantissas + m - std::lround(kMantissas * std::exp2(1.0 * m / kMantissas)));
    }
    return made;
  }();
  return table;
}

// Up to kSquareSide queries against one head.
class Bf16Attention {
 public:
  Bf16Attention(const Tensor& queries, const std::byte* head, int length, std::span<const Tensor> ahead, Arena& scratch)
      : layout_(length, queries.cols),
        fetcher_(ahead, layout_.keys / kSquareSide),
        head_(reinterpret_cast<const Word*>(head)),
        rows_(queries.rows),
        queries_(scratch.take<Word>(kSquareSide * layout_.key_depth)),
        mixed_(scratch.take<float>(kSquareSide * layout_.columns)) {
    const Floats gain = splat(kMantissas * std::numbers::log2e_v<float> / std::sqrt(static_cast<float>(queries.cols)));
    for (int r = 0; r < rows_; ++r) prefetch(queries.row(r), queries.cols);
    for (int r = 0; r < kSquareSide; ++r) {
      const auto scaled = [&](int i) HWY_ATTR { return load(queries.row(r) + i) * gain; };
      for (int k = 0; k < layout_.key_depth; k += kLanes) {
        store(r < rows_ ? bf16_words(k, queries.cols, scaled) : hn::Zero(kWords), queries_ + r * layout_.key_depth + k);
      }
    }
  }

  void write(const Tensor& out) {
    mix<false>();
    if (lower_rows_out_of_range()) mix<true>();
    for (int r = 0; r < rows_; ++r) {
      const float* mixed = mixed_ + r * layout_.columns;
      const Floats share = splat(1 / total(r));
      for (int i = 0; i < out.cols; i += kLanes) store(load(mixed + i) * share, out.row(r) + i);
    }
  }

 private:
  // The mean key weighs 2^-80, and a total may reach 2^90: a score can lie 117 above its row's mean.
  static constexpr int16_t kMeanBits = (127 - 80) * kMantissas;
  static constexpr float kLeastTotal = 0x1p-90F;
  static constexpr float kMostTotal = 0x1p90F;
  // The weights of so many keys are made before they are used, and stay in L1.
  static constexpr int kStretchKeys = 256;
  static constexpr int kWeightsStride = kStretchKeys / 2 + kLanes;

  [[nodiscard]] float total(int r) const { return mixed_[(r + 1) * layout_.columns - 1]; }

  HWY_INLINE void score(int key) {
    multiply_square<Elements::bf16>({.x = queries_,
                                     .x_stride = layout_.key_depth,
                                     .weights = head_ + layout_.key_strip(key),
                                     .weights_stride = kSquareSide,
                                     .depth = layout_.key_depth,
                                     .sums = scores_.data(),
                                     .sums_stride = kSquareSide},
                                    [] {});
  }

  [[nodiscard]] HWY_INLINE Floats scores(int r, int half) const {
    return hn::BitCast(kFloats, load(&scores_[r * kSquareSide + half * kLanes]));
  }

  template <bool kLowered>
  void weigh(int first, int count) {
    const auto* table = reinterpret_cast<const Word*>(mantissa_corrections().data());
    const Words low = load(table);
    const Words high = load(table + kLanes);
    for (int key = 0; key < count; key += kSquareSide) {
      score(first + key);
      fetcher_.take_turn();
      const Word* next_keys = head_ + layout_.key_strip(first + key + kSquareSide);
#pragma unroll 8
      for (int row = 0; row < kSquareSide; ++row) {
        // A matrix cannot be loaded until its register is free, so its words had better be near by then.
        __builtin_prefetch(next_keys + row * kSquareSide);
        __builtin_prefetch(next_keys + row * kSquareSide + kLanes);
        const auto rounded = [&](int half) HWY_ATTR {
          return round_to_words(kLowered ? scores(row, half) - splat(lowering_[row]) : scores(row, half));
        };
        // Saturation makes a NaN of what overflows.
        const auto bits = hn::ZeroIfNegative(
            hn::SaturatedAdd(hn::ReorderDemote2To(kShorts, rounded(0), rounded(1)), hn::Set(kShorts, kMeanBits)));
        auto correction = bits;
        asm("vpermi2b %2, %1, %0%{%3%}%{z%}"
            : "+v"(correction.raw)
            : "v"(low.raw), "v"(high.raw), "Yk"(uint64_t{0x5555555555555555}));
        store(hn::BitCast(kWords, bits - correction), &weights_[row * kWeightsStride + key / 2]);
      }
    }
  }

  template <bool kLowered>
  void mix() {
    std::fill_n(mixed_, kSquareSide * layout_.columns, 0.0F);
    for (int first = 0; first < layout_.keys; first += kStretchKeys) {
      const int count = std::min(kStretchKeys, layout_.keys - first);
      weigh<kLowered>(first, count);
      for (int column = 0; column < layout_.columns; column += kSquareSide) {
        auto* sums = reinterpret_cast<Word*>(mixed_ + column);
        multiply_square<Elements::bf16>({.x = weights_.data(),
                                         .x_stride = kWeightsStride,
                                         .weights = head_ + layout_.value_word(first, column),
                                         .weights_stride = kSquareSide,
                                         .depth = count / 2,
                                         .start = sums,
                                         .start_stride = layout_.columns,
                                         .sums = sums,
                                         .sums_stride = layout_.columns,
                                         .wide = column + kMatrixSide < layout_.columns},
                                        [] {});
      }
    }
  }

  // Whether there were any. Each is moved so that its best key weighs what a mean one does, and the other rows keep
  // their bits.
  bool lower_rows_out_of_range() {
    const auto in_range = [&](int r) { return total(r) > kLeastTotal && total(r) < kMostTotal; };
    if (std::ranges::all_of(std::views::iota(0, rows_), in_range)) return false;
    std::array<Floats, kSquareSide> peaks;
    peaks.fill(splat(kImpossible));
    for (int key = 0; key < layout_.keys; key += kSquareSide) {
      score(key);
      for (int r = 0; r < rows_; ++r) peaks[r] = hn::Max(peaks[r], hn::Max(scores(r, 0), scores(r, 1)));
    }
    for (int r = 0; r < rows_; ++r) {
      if (!in_range(r)) lowering_[r] = hn::ReduceMax(kFloats, peaks[r]);
    }
    return true;
  }

  MatrixRegisters registers_;
  Bf16Head layout_;
  RowFetcher fetcher_;
  const Word* head_;
  int rows_;
  Word* queries_;
  float* mixed_;
  alignas(64) std::array<Word, size_t{kSquareSide} * kSquareSide> scores_;
  std::array<float, kSquareSide> lowering_ = {};
  alignas(64) std::array<Word, size_t{kSquareSide} * kWeightsStride> weights_;
};

void attend_bf16(const Tensor& queries, const std::byte* head, int length, const Tensor& out,
                 std::span<const Tensor> ahead, Arena& scratch) {
  const Arena::Scope scope(scratch);
  Bf16Attention(queries, head, length, ahead, scratch).write(out);
}

#endif
