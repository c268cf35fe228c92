// The packed form of a layer's weights, and of attention's keys: kPanel columns, in the order that a tile reads them.

// For weights whose greatest size is `largest`.
template <class Math>
float weight_step(float largest, const float* weights, int width) {
  if constexpr (kIsQuad<Math>) {
    const hn::CappedTag<float, 4> word;
    auto most = hn::Zero(word);
    for (int i = 0; i < width; i += 8) {
      const auto first = hn::LoadU(word, weights + i);
      const auto second = hn::LoadU(word, weights + i + 4);
      const auto sizes = hn::Abs(first) + hn::Abs(second);
      const auto sums = first + second;
      // Twice the larger of a group's positive and negative parts.
      most = hn::Max(most, sizes + hn::Reverse2(word, sizes) + hn::Abs(sums + hn::Reverse2(word, sums)));
    }
    return step_for(hn::ReduceMax(word, most) / 2, Math::kGroupLimit);
  }
  return step_for(largest, Math::kWeightLimit);
}

struct Panel {
  std::array<Word, kPanel> start;  // cancels the activations' zero point
  std::array<float, kPanel> scale;
  std::array<float, kPanel> bias;

  // [depth][kPanel] words follow.
  [[nodiscard]] Word* words() { return reinterpret_cast<Word*>(this + 1); }
  [[nodiscard]] const Word* words() const { return reinterpret_cast<const Word*>(this + 1); }

  static size_t bytes(int depth) { return sizeof(Panel) + size_t{kPanel} * depth * sizeof(Word); }

  // sums[row][0, kPanel) = the unscaled products of `x` with the columns. `out` is only fetched.
  template <class Math>
  void multiply(const Operand& x, int depth, Word* sums, const Tensor& out) const {
    // A slab of the panel stays in L2 for all rows. Sums go on where they left off, so slabs do not change them.
    constexpr int kSlabWords = 512;
    for (int k = 0; k < depth; k += kSlabWords) {
      multiply_rows<Math>({.x = x.words + k,
                           .x_stride = x.stride,
                           .panel = words() + k * kPanel,
                           .depth = std::min(kSlabWords, depth - k),
                           .start = k == 0 ? start.data() : sums,
                           .start_stride = k == 0 ? 0 : kPanel,
                           .sums = sums,
                           .sums_stride = kPanel,
                           .out = k == 0 ? out : Tensor()},
                          x.rows);
    }
  }

  // `values` is overwritten.
  template <class Math>
  void set_column(int column, float* values, int width, float column_bias) {
    bias[column] = column_bias;
    start[column] = 0;
    scale[column] = 1;
    if constexpr (Math::kQuantised) {
      const float step = weight_step<Math>(rotate(values, width, values), values, width);
      Words total = hn::Zero(kWords);
      for (int i = 0; i < width; i += kLanes) {
        const Words value = round_to_words(load(values + i) * splat(1 / step));
        total += value;
        store_low_bytes(value, values + i / 4);
      }
      start[column] = -Math::kZeroPoint * hn::ReduceSum(kWords, total);
      scale[column] = step / static_cast<float>(rotation_size(width));
    }
    set_words(column, values, width / Math::kValuesPerWord);
  }

  void set_words(int column, const float* from, int count) {
#pragma clang loop vectorize(disable)  // a scatter is slower than these stores
    for (int k = 0; k < count; ++k) std::memcpy(words() + k * kPanel + column, from + k, sizeof(Word));
  }
};

// The form of a layer whose weights are stored as the tile takes them. Halved is the other.
template <class TileMath>
struct Whole {
  using Math = TileMath;

  static size_t bytes(int depth) { return Panel::bytes(depth); }
  // `columns` has a row of weights for each of the panel's columns, and is overwritten.
  static void fill(Panel& panel, const Tensor& columns) {
    for (int column = 0; column < kPanel; ++column)
      panel.set_column<Math>(column, columns.row(column), columns.cols, 0);
  }
  static Word word(const Panel& panel, int /*depth*/, int k, int column) { return panel.words()[k * kPanel + column]; }
  // [depth][kPanel] words. A form that has to make them does so in `spare`.
  static const Word* whole_words(const Panel& panel, int /*depth*/, Word* /*spare*/) { return panel.words(); }
  static void multiply(const Panel& panel, const Operand& x, int depth, Word* sums, const Tensor& out) {
    panel.multiply<Math>(x, depth, sums, out);
  }
};
