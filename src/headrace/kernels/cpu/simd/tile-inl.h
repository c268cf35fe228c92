// The inner loop of every product, in linear layers and in attention.

// A tile is 6 rows by 4 vectors where there are 32 registers: 24 sums, 4 weight vectors and a broadcast. With 16
// registers it is 2 vectors wide.
constexpr int kTileVectors = kLanes == 16 || HWY_ARCH_ARM_A64 ? 4 : 2;
constexpr int kPanel = kTileVectors * kLanes;
static_assert(kPackOutputs % kPanel == 0);
constexpr int kLineWords = 16;
constexpr int kShares = std::max(1, kPanel / kLineWords);

struct FloatMath {
  static constexpr bool kQuantised = false;
  static constexpr int kValuesPerWord = 1;
  static constexpr int kTileRows = 6;

  static HWY_INLINE Words accumulate(Words sum, Words x, Words weights) {
    return hn::BitCast(kWords,
                       hn::MulAdd(hn::BitCast(kFloats, x), hn::BitCast(kFloats, weights), hn::BitCast(kFloats, sum)));
  }
  static HWY_INLINE Floats value(Words sum) { return hn::BitCast(kFloats, sum); }
};

// Unsigned activations times signed weights, summed exactly in 32 bits.
struct IntegerMath {
  static constexpr bool kQuantised = true;
  static constexpr int kValuesPerWord = 4;
  static constexpr int kZeroPoint = 128;  // activations are stored as bytes around this

  static HWY_INLINE Floats value(Words sum) { return hn::ConvertTo(kFloats, sum); }
};

// Without a dot product. Pairs are first summed in 16 bits, where 2 * 255 * 64 is the most that cannot saturate.
struct PairMath : IntegerMath {
  static constexpr int kWeightLimit = 64;
  static constexpr int kTileRows = kLanes == 16 ? 6 : 4;  // two registers go to the pair sums and the ones

  using Shorts = hn::Vec<hn::ScalableTag<int16_t>>;

  static HWY_INLINE Shorts pair_sums(Words x, Words weights) {
    return hn::SatWidenMulPairwiseAdd(kShorts, hn::BitCast(kBytes, x), hn::BitCast(hn::ScalableTag<int8_t>(), weights));
  }
  static HWY_INLINE Words widen(Shorts sums) { return hn::WidenMulPairwiseAdd(kWords, sums, hn::Set(kShorts, 1)); }
  static HWY_INLINE Words accumulate(Words sum, Words x, Words weights) { return sum + widen(pair_sums(x, weights)); }
};

// Two words' pair sums are added before they are widened, which saves a quarter of the multiplications. The bound is
// then on each four weights that meet in a sum: their positive parts, and their negative ones, add up to 128 at most.
// Weights that have been rotated seldom agree in sign and size, so their step comes out no coarser than PairMath's.
struct QuadMath : PairMath {
  static constexpr int kGroupLimit = 124;  // with room for each of the four to be rounded up

  using PairMath::accumulate;
  static HWY_INLINE Words accumulate(Words sum, Words x, Words weights, Words next_x, Words next_weights) {
    return sum + widen(pair_sums(x, weights) + pair_sums(next_x, next_weights));
  }
};

template <class Math>
constexpr bool kIsQuad = std::is_same_v<Math, QuadMath>;
// For weights that are bounded only one by one.
template <class Math>
using Ungrouped = std::conditional_t<kIsQuad<Math>, PairMath, Math>;

#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
// Assembly, because the intrinsic may be used only in a target that requires the instruction everywhere.
struct DotMath : IntegerMath {
  static constexpr int kWeightLimit = 127;
  static constexpr int kTileRows = 6;

  static HWY_INLINE Words accumulate(Words sum, Words x, Words weights) {
#if HWY_TARGET == HWY_AVX3
    asm("vpdpbusd %2, %1, %0" : "+v"(sum.raw) : "v"(x.raw), "v"(weights.raw));
#else
    asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum.raw) : "x"(x.raw), "x"(weights.raw));
#endif
    return sum;
  }
};
#elif HWY_ARCH_ARM_A64
// Arm's dot product takes bytes of one signedness, so activations are signed.
struct DotMath : IntegerMath {
  static constexpr int kZeroPoint = 0;
  static constexpr int kWeightLimit = 127;
  static constexpr int kTileRows = 6;

  static HWY_INLINE Words accumulate(Words sum, Words x, Words weights) {
    asm(".arch_extension dotprod\nsdot %0.4s, %1.16b, %2.16b" : "+w"(sum.raw) : "w"(x.raw), "w"(weights.raw));
    return sum;
  }
};
#endif

// sums[row][column] = start[row][column] + the product of x[row] and a column of the panel, over `depth` words.
struct Product {
  const Word* x;
  ptrdiff_t x_stride;
  const Word* panel;  // [depth][kPanel]
  int depth;
  const Word* start;
  ptrdiff_t start_stride;  // 0: all rows start alike
  Word* sums;
  ptrdiff_t sums_stride;
  // The weights that will be needed after these, in kShares shares of `depth` lines.
  const Word* next = panel + depth * kPanel;
  ptrdiff_t share_stride = depth * kLineWords;
  Tensor out = {};  // where the finished sums will go. Each tile fetches its own rows

  // For small panels that come from memory one after another. It is read fastest as several streams, pages apart, so
  // each window of addresses is fetched as kShares streams while the one before it is used.
  [[nodiscard]] Product streamed() const {
    constexpr size_t kWindowWords = 8192;
    const size_t used = reinterpret_cast<uintptr_t>(panel) / sizeof(Word) % kWindowWords;
    Product product = *this;
    product.next = panel + (kWindowWords - used + used / kShares);
    product.share_stride = kWindowWords / kShares;
    return product;
  }
};

HWY_INLINE Words spread(const Word* from) {
  Word word = 0;
  std::memcpy(&word, from, sizeof word);
  return hn::Set(kWords, word);
}

template <class Math, int kRows>
HWY_INLINE void multiply_tile(const Product& product, int first_row) {
  const Word* x = product.x + first_row * product.x_stride;
  std::array<std::array<Words, kTileVectors>, kRows> sums;
#pragma unroll
  for (int r = 0; r < kRows; ++r) {
#pragma unroll
    for (int v = 0; v < kTileVectors; ++v) {
      sums[r][v] = load(product.start + (first_row + r) * product.start_stride + v * kLanes);
    }
  }
  for (int r = 0; r < kRows && product.out.data != nullptr; ++r) {
#pragma unroll
    for (int i = 0; i < kPanel; i += kLineWords) __builtin_prefetch(product.out.row(first_row + r) + i, 0, 2);
  }
  // Each tile fetches a share of the next panel, so that none starts with a wait. A short tile may be the only one.
  constexpr int kOwnShares = kRows < Math::kTileRows ? kShares : 1;
  const int share = kOwnShares == kShares ? 0 : first_row / Math::kTileRows % kShares;
  const Word* ahead = product.next + product.share_stride * share;
  constexpr int kWordsAtOnce = kIsQuad<Math> ? 2 : 1;
  for (ptrdiff_t k = 0; k < product.depth; k += kWordsAtOnce) {
    std::array<Words, size_t{kWordsAtOnce} * kTileVectors> weights;
#pragma unroll
    for (int i = 0; i < kWordsAtOnce * kOwnShares; ++i) {
      __builtin_prefetch(ahead + i / kWordsAtOnce * product.share_stride + (k + i % kWordsAtOnce) * kLineWords, 0, 2);
    }
#pragma unroll
    for (int v = 0; v < kWordsAtOnce * kTileVectors; ++v) weights[v] = load(product.panel + k * kPanel + v * kLanes);
#pragma unroll
    for (int r = 0; r < kRows; ++r) {
      const Word* row = x + r * product.x_stride + k;
#pragma unroll
      for (int v = 0; v < kTileVectors; ++v) {
        if constexpr (kIsQuad<Math>) {
          sums[r][v] =
              Math::accumulate(sums[r][v], spread(row), weights[v], spread(row + 1), weights[kTileVectors + v]);
        } else {
          sums[r][v] = Math::accumulate(sums[r][v], spread(row), weights[v]);
        }
      }
    }
  }
#pragma unroll
  for (int r = 0; r < kRows; ++r) {
#pragma unroll
    for (int v = 0; v < kTileVectors; ++v) {
      store(sums[r][v], product.sums + (first_row + r) * product.sums_stride + v * kLanes);
    }
  }
}

template <class Math, int kRows = Math::kTileRows>
HWY_NOINLINE void multiply_rows(const Product& given, int rows, int row = 0) {
  const Product product = given;  // a copy, which the stores of sums cannot alias
  for (; row + kRows <= rows; row += kRows) multiply_tile<Math, kRows>(product, row);
  if constexpr (kRows > 1) {
    if (row < rows) multiply_rows<Math, kRows - 1>(given, rows, row);
  }
}
