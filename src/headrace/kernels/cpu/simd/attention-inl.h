// Attention to a packed head, with an online softmax: only one block of scores exists at a time.

// Their scores and a block of keys and values stay in L1.
constexpr int kQueryRows = 24;

template <class Math>
Operand encode_queries(const Tensor& queries, Arena& scratch) {
  const int depth = words_for<Math>(queries.cols);
  const Operand operand = {scratch.take<Word>(queries.rows * depth), scratch.take<float>(queries.rows), queries.rows,
                           depth};
  auto* spare = scratch.take<float>(queries.cols);
  for (int r = 0; r < queries.rows; ++r) prefetch(queries.row(r), queries.cols);
  for (int r = 0; r < queries.rows; ++r) {
    operand.scales[r] = encode_row<Math>(queries.row(r), queries.cols, spare, operand.words + r * depth) /
                        std::sqrt(static_cast<float>(queries.cols));
  }
  return operand;
}

template <class Math>
class Softmax {
 public:
  Softmax(const Tensor& queries, const std::byte* head, Arena& scratch)
      : layout_(queries.cols),
        head_(head),
        queries_(encode_queries<Math>(queries, scratch)),
        result_(scratch.take<float>(queries.rows * layout_.columns)) {
    std::fill_n(result_, queries.rows * layout_.columns, 0.0F);
    std::fill_n(total_.begin(), queries.rows, splat(0));
    peak_.fill(std::numeric_limits<float>::lowest());
    block_peak_.fill(0);
    for (int r = 0; r < queries.rows; ++r) queries_.scales[r] *= std::numbers::log2e_v<float>;
  }

  void add_block(int first_key) {
    std::array<const Panel*, kBlockKeys / kPanel> keys{};
    for (int i = 0; i < kBlockKeys; i += kPanel) {
      keys[i / kPanel] = reinterpret_cast<const Panel*>(head_ + layout_.key_panel(first_key + i));
      multiply<Math>({.x = queries_.words,
                      .x_stride = queries_.stride,
                      .panel = keys[i / kPanel]->words(),
                      .depth = layout_.key_depth,
                      .start = keys[i / kPanel]->start.data(),
                      .start_stride = 0,
                      .sums = &sums_[i],
                      .sums_stride = kBlockKeys});
    }
    for (int r = 0; r < queries_.rows; ++r) find_peak(r, keys);
    for (int r = 0; r < queries_.rows; ++r) exponentiate(r);
    for (int r = 0; r < queries_.rows; r += kLanes) {
      const Floats peak = hn::Max(load(&peak_[r]), load(&block_peak_[r]));
      store(exp2(load(&peak_[r]) - peak), &old_share_[r]);
      store(exp2(load(&block_peak_[r]) - peak), &new_share_[r]);
      store(peak, &peak_[r]);
    }
    for (int column = 0; column < layout_.columns; column += kPanel) add_values(first_key, column);
    for (int r = 0; r < queries_.rows; ++r) {
      total_[r] = hn::MulAdd(total_[r], splat(old_share_[r]), block_total_[r] * splat(new_share_[r]));
    }
  }

  void write(const Tensor& out) const {
    const auto* means = reinterpret_cast<const float*>(head_ + layout_.value_means());
    const auto* scales = reinterpret_cast<const float*>(head_ + layout_.value_scales());
    for (int r = 0; r < out.rows; ++r) {
      const Floats share = splat(1 / hn::ReduceSum(kFloats, total_[r]));
      for (int i = 0; i < out.cols; i += kLanes) {
        const Floats mixed = load(result_ + r * layout_.columns + i) * share;
        store(hn::MulAdd(mixed, load(scales + i), load(means + i)), out.row(r) + i);
      }
    }
  }

 private:
  static constexpr int kVectors = kBlockKeys / kLanes;
  static constexpr int kValueDepth = HeadLayout<Math>::kValueDepth;
  static constexpr bool kSigned = requires { requires Math::kZeroPoint == 0; };
  // A block's largest weight is just under the most that a byte holds.
  static constexpr float kLog2OfTop = Math::kQuantised ? 7.99F - kSigned : 0.0F;
  using PerRow = std::array<float, round_up(kQueryRows, kLanes)>;

  // Few queries are those of a decoder, whose keys are not in the cache.
  template <class TileMath>
  HWY_INLINE void multiply(const Product& product) const {
    multiply_rows<TileMath>(queries_.rows < kQueryRows ? product.streamed() : product, queries_.rows);
  }

  // Turns a row's sums into scores, in place, and finds its peak as a logarithm to base 2. This is a pass of its own
  // because the exponentials would otherwise wait for each row's maximum in turn.
  HWY_INLINE void find_peak(int r, const std::array<const Panel*, kBlockKeys / kPanel>& keys) {
    std::array<Floats, 2> largest = {splat(kImpossible), splat(kImpossible)};
#pragma unroll
    for (int v = 0; v < kVectors; ++v) {
      const Panel& panel = *keys[v / kTileVectors];
      const int i = v % kTileVectors * kLanes;
      Word* sum = &sums_[r * kBlockKeys + v * kLanes];
      const Floats score = hn::MulAdd(Math::value(load(sum)), load(&panel.scale[i]), load(&panel.bias[i]));
      store(hn::BitCast(kWords, score), sum);
      largest[v % 2] = v < 2 ? score : hn::Max(largest[v % 2], score);
    }
    block_peak_[r] = hn::ReduceMax(kFloats, hn::Max(largest[0], largest[1])) * queries_.scales[r];
  }

  // Turns a row's scores into weights, relative to the largest in the block.
  HWY_INLINE void exponentiate(int r) {
    const Floats gain = splat(queries_.scales[r]);
    const Floats shift = splat(kLog2OfTop) - splat(block_peak_[r]);
    Floats total = splat(0);
    std::array<Words, kVectors> weights;
#pragma unroll
    for (int v = 0; v < kVectors; ++v) {
      const Floats exponent = hn::MulAdd(hn::BitCast(kFloats, load(&sums_[r * kBlockKeys + v * kLanes])), gain, shift);
      Floats weight = Math::kQuantised ? coarse_exp2(exponent) : exp2(exponent);
      // Huge scores can round above the top, and narrowing saturates only what is unsigned.
      if constexpr (kSigned) weight = hn::Min(weight, splat(kActivationLimit));
      total = v == 0 ? weight : total + weight;
      weights[v] = Math::kQuantised ? round_to_words(weight) : hn::BitCast(kWords, weight);
    }
    block_total_[r] = total;
#pragma unroll
    for (int v = 0; v < kVectors; v += Math::kValuesPerWord) {
      Word* to = &weights_[r * kValueDepth + v / Math::kValuesPerWord * kLanes];
      if constexpr (Math::kQuantised) {
        store_bytes(&weights[v], to);
      } else {
        store(weights[v], to);
      }
    }
  }

  HWY_INLINE void add_values(int first_key, int column) {
    alignas(64) static constexpr std::array<Word, kPanel> kZeros{};
    multiply<Ungrouped<Math>>({.x = weights_.data(),
                               .x_stride = kValueDepth,
                               .panel = reinterpret_cast<const Word*>(head_ + layout_.value_panel(first_key, column)),
                               .depth = kValueDepth,
                               .start = kZeros.data(),
                               .start_stride = 0,
                               .sums = sums_.data(),
                               .sums_stride = kPanel});
    for (int r = 0; r < queries_.rows; ++r) {
      float* result = result_ + r * layout_.columns + column;
      const Floats old_share = splat(old_share_[r]);
      const Floats new_share = splat(new_share_[r]);
#pragma unroll
      for (int i = 0; i < kPanel; i += kLanes) {
        const Floats added = Math::value(load(&sums_[r * kPanel + i])) * new_share;
        store(hn::MulAdd(load(result + i), old_share, added), result + i);
      }
    }
  }

  HeadLayout<Math> layout_;
  const std::byte* head_;
  Operand queries_;
  float* result_;
  alignas(64) std::array<Word, size_t{kQueryRows} * kBlockKeys> sums_;
  alignas(64) std::array<Word, size_t{kQueryRows} * kValueDepth> weights_;
  std::array<Floats, kQueryRows> total_;
  std::array<Floats, kQueryRows> block_total_;
  alignas(64) PerRow peak_, block_peak_, old_share_, new_share_;
};

template <class Math>
void attend(const Tensor& queries, const std::byte* head, int length, const Tensor& out, std::span<const Tensor> ahead,
            Arena& scratch) {
  const Arena::Scope scope(scratch);
  Softmax<Math> softmax(queries, head, scratch);
  RowFetcher fetcher(ahead, ceil_div(length, kBlockKeys));
  for (int key = 0; key < length; key += kBlockKeys) {
    fetcher.take_turn();
    softmax.add_block(key);
  }
  softmax.write(out);
}

template <class Math>
void score(const Tensor& queries, const std::byte* head, const Tensor& out, Arena& scratch) {
  const Arena::Scope scope(scratch);
  const HeadLayout<Math> layout(queries.cols);
  const Operand operand = encode_queries<Math>(queries, scratch);
  auto* sums = scratch.take<Word>(queries.rows * kPanel);
  for (int key = 0; key < out.cols; key += kPanel) {
    const auto& panel = *reinterpret_cast<const Panel*>(head + layout.key_panel(key));
    panel.multiply<Math>(operand, layout.key_depth, sums, {});
    finish<Math, Ending{}>(sums, operand, panel, out.data + key, out.stride);
  }
}
