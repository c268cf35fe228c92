// Layers at bf16 and int4. A stored word stands for a pair of the words that a tile multiplies, one after the other in
// depth. Wherever it is widened, the sums are the same and in the same order.

// `Halves` reads one panel: widen(pair, vector) gives two vectors of words, and kPairBytes is what a pair takes in all.
template <class Halves>
struct Halved {
  using Math = typename Halves::Math;

  static size_t bytes(int depth) { return Halves::bytes(depth); }
  static void fill(Panel& panel, const Tensor& columns) { Halves::fill(panel, columns); }

  static Word word(const Panel& panel, int depth, int k, int column) {
    return hn::ExtractLane(Halves(panel, depth).widen(k / 2, column / kLanes)[k % 2], column % kLanes);
  }

  static const Word* whole_words(const Panel& panel, int depth, Word* spare) {
    widen(Halves(panel, depth), 0, depth / 2, spare);
    return spare;
  }

  static void multiply(const Panel& panel, const Operand& x, int depth, Word* sums, const Tensor& out) {
    constexpr std::array kByRows = {multiply_few<1>, multiply_few<2>, multiply_few<3>, multiply_few<4>};
    if (x.rows > std::ssize(kByRows)) {
      multiply_many(panel, x, depth, sums, out);
    } else if (x.rows > 0) {
      kByRows[x.rows - 1](panel, x, depth, sums);
    }
  }

 private:
  static HWY_INLINE void widen(const Halves& halves, int first_pair, int pairs, Word* out) {
    for (ptrdiff_t pair = 0; pair < pairs; ++pair) {
#pragma unroll
      for (int v = 0; v < kTileVectors; ++v) {
        const std::array<Words, 2> weights = halves.widen(first_pair + pair, v);
        store(weights[0], out + 2 * pair * kPanel + v * kLanes);
        store(weights[1], out + (2 * pair + 1) * kPanel + v * kLanes);
      }
    }
  }

  // The time goes into reading the weights, so they are widened in registers.
  template <int kRows>
  static void multiply_few(const Panel& panel, const Operand& x, int depth, Word* out) {
    constexpr int kBytesAhead = 4096;
    const Halves halves(panel, depth);
    const auto* ahead = reinterpret_cast<const std::byte*>(halves.words) + kBytesAhead;
    std::array<std::array<Words, kTileVectors>, kRows> sums;
#pragma unroll
    for (int i = 0; i < kRows * kTileVectors; ++i) {
      sums[i / kTileVectors][i % kTileVectors] = load(&panel.start[i % kTileVectors * kLanes]);
    }
    for (ptrdiff_t pair = 0; pair < depth / 2; ++pair, ahead += Halves::kPairBytes) {
#pragma unroll
      for (int line = 0; line < Halves::kPairBytes; line += 64) __builtin_prefetch(ahead + line, 0, 2);
#pragma unroll
      for (int v = 0; v < kTileVectors; ++v) {
        const std::array<Words, 2> weights = halves.widen(pair, v);
#pragma unroll
        for (int r = 0; r < kRows; ++r) {
          const Word* two = x.words + r * x.stride + 2 * pair;
          sums[r][v] = Math::accumulate(sums[r][v], hn::Set(kWords, two[0]), weights[0]);
          sums[r][v] = Math::accumulate(sums[r][v], hn::Set(kWords, two[1]), weights[1]);
        }
      }
    }
#pragma unroll
    for (int i = 0; i < kRows * kTileVectors; ++i) store(sums[i / kTileVectors][i % kTileVectors], out + i * kLanes);
  }

  // A slab is widened once, and stays in the cache for all rows.
  static void multiply_many(const Panel& panel, const Operand& x, int depth, Word* sums, const Tensor& out) {
    constexpr int kMostPairs = 128;
    alignas(64) std::array<Word, size_t{2} * kMostPairs * kPanel> slab;
    const Halves halves(panel, depth);
    const int pairs = depth / 2;
    const int slab_pairs = ceil_div(pairs, ceil_div(pairs, kMostPairs));
    for (int first = 0; first < pairs; first += slab_pairs) {
      const int count = std::min(slab_pairs, pairs - first);
      widen(halves, first, count, slab.data());
      multiply_rows<Math>({.x = x.words + 2 * first,
                           .x_stride = x.stride,
                           .panel = slab.data(),
                           .depth = 2 * count,
                           .start = first == 0 ? panel.start.data() : sums,
                           .start_stride = first == 0 ? 0 : kPanel,
                           .sums = sums,
                           .sums_stride = kPanel,
                           .next = halves.words + (first + count) * kPanel,
                           .out = first == 0 ? out : Tensor()},
                          x.rows);
    }
  }
};

// The upper halves of two fp32 weights.
struct Bf16Halves {
  using Math = FloatMath;
  static constexpr int kPairBytes = kPanel * sizeof(Word);

  static size_t bytes(int depth) { return Panel::bytes(depth / 2); }

  static void fill(Panel& panel, const Tensor& columns) {
    const hn::Rebind<hwy::bfloat16_t, hn::ScalableTag<float>> narrow;
    panel.start.fill(0);
    panel.scale.fill(1);
    for (int column = 0; column < kPanel; ++column) {
      float* values = columns.row(column);
      for (int i = 0; i < columns.cols; i += kLanes) {
        hn::StoreU(hn::DemoteTo(narrow, load(values + i)), narrow, reinterpret_cast<hwy::bfloat16_t*>(values) + i);
      }
      panel.set_words(column, values, columns.cols / 2);
    }
  }

  Bf16Halves(const Panel& panel, int /*depth*/) : words(panel.words()) {}

  [[nodiscard]] HWY_INLINE std::array<Words, 2> widen(ptrdiff_t pair, int vector) const {
    const Words both = load(words + pair * kPanel + vector * kLanes);
    return {hn::ShiftLeft<16>(both), both & hn::Set(kWords, ~0xffff)};
  }

  const Word* words;
};
