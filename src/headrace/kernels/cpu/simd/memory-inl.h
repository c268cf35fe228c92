// The packed keys and values of one head. Both are laid out as weights are, so attention runs on the same tiles.

// The softmax advances by blocks of this many keys. At int8, each row of a block has its own scale for its
// probabilities, so one dominant key costs precision only in its own block.
constexpr int kBlockKeys = 128;

template <class Math>
struct HeadLayout {
  explicit HeadLayout(int head_size)
      : columns(round_up(head_size, kPanel)),
        key_depth(words_for<Math>(head_size)),
        key_bytes(Panel::bytes(key_depth) * (kBlockKeys / kPanel)),
        block_bytes(key_bytes + size_t{kValueDepth} * columns * sizeof(Word)) {}

  static constexpr int kValueDepth = kBlockKeys / Math::kValuesPerWord;

  // In bytes from the head's start. A value is its column's mean plus its column's scale times what is stored.
  [[nodiscard]] static size_t value_means() { return 0; }
  [[nodiscard]] size_t value_scales() const { return columns * sizeof(float); }
  [[nodiscard]] size_t block(int key) const { return 2 * value_scales() + block_bytes * (key / kBlockKeys); }
  [[nodiscard]] size_t key_panel(int key) const {
    return block(key) + Panel::bytes(key_depth) * (key % kBlockKeys / kPanel);
  }
  // [kValueDepth][kPanel] words
  [[nodiscard]] size_t value_panel(int key, int column) const {
    return block(key) + key_bytes + size_t{kValueDepth} * kPanel * sizeof(Word) * (column / kPanel);
  }

  int columns;
  int key_depth;
  size_t key_bytes;
  size_t block_bytes;
};

template <class Math>
size_t head_bytes(const MemoryShape& shape) {
  return HeadLayout<Math>(shape.head_size).block(round_up(shape.length, kBlockKeys));
}

// Narrows four vectors to bytes, in whatever order is cheapest. Values are stored in that same order.
HWY_INLINE void store_bytes(const Words* four, Word* to) {
  const auto low = hn::ReorderDemote2To(kShorts, four[0], four[1]);
  const auto high = hn::ReorderDemote2To(kShorts, four[2], four[3]);
  store(hn::BitCast(kWords, hn::ReorderDemote2To(kBytes, low, high)), to);
}

// For each byte of a block's probabilities, the key that it belongs to.
std::array<uint8_t, kBlockKeys> key_order() {
  std::array<Words, kBlockKeys / kLanes> keys;
  for (size_t v = 0; v < keys.size(); ++v) keys[v] = hn::Iota(kWords, v * kLanes);
  std::array<Word, kBlockKeys / 4> order{};
  for (size_t v = 0; v < keys.size(); v += 4) store_bytes(&keys[v], &order[v / 4 * kLanes]);
  return std::bit_cast<std::array<uint8_t, kBlockKeys>>(order);
}

// At int8, what all rows share is taken out before rounding. For keys that shifts all of a query's scores alike,
// which the softmax ignores. For values it is added back at the end, and stands in for probabilities rounded to 0.
template <class Math>
void column_means(const Tensor& x, float* means) {
  std::fill_n(means, x.cols, 0.0F);
  if constexpr (Math::kQuantised) {
    const Floats share = splat(1 / static_cast<float>(x.rows));
    for (int r = 0; r < x.rows; ++r) {
      prefetch(x.row(std::min(r + 16, x.rows - 1)), x.cols);
      for (int i = 0; i < x.cols; i += kLanes) store(hn::MulAdd(load(x.row(r) + i), share, load(means + i)), means + i);
    }
  }
}

// A head's columns are read several times, so they are first brought together where they stay in L2.
Tensor gathered(const Tensor& x, Arena& scratch) {
  constexpr int kRowsAhead = 16;
  const Tensor copy = {scratch.take<float>(x.rows * x.cols), x.rows, x.cols, x.cols};
  for (int r = 0; r < x.rows; ++r) {
    prefetch(x.row(std::min(r + kRowsAhead, x.rows - 1)), x.cols);
    for (int i = 0; i < x.cols; i += kLanes) store(load(x.row(r) + i), copy.row(r) + i);
  }
  return copy;
}

template <class Math>
void remember_keys(const Tensor& keys, std::byte* head, Arena& scratch) {
  const HeadLayout<Math> layout(keys.cols);
  auto* means = scratch.take<float>(keys.cols);
  auto* values = scratch.take<float>(keys.cols);
  column_means<Math>(keys, means);
  for (int key = 0; key < round_up(keys.rows, kBlockKeys); ++key) {
    const bool real = key < keys.rows;
    for (int i = 0; i < keys.cols; i += kLanes) {
      store(real ? load(keys.row(key) + i) - load(means + i) : splat(0), values + i);
    }
    auto* panel = reinterpret_cast<Panel*>(head + layout.key_panel(key));
    panel->set_column<Math>(key % kPanel, values, keys.cols, real ? 0 : kImpossible);
  }
}

template <class Math>
void remember_values(const Tensor& values, std::byte* head, Arena& scratch) {
  const HeadLayout<Math> layout(values.cols);
  auto* means = reinterpret_cast<float*>(head + layout.value_means());
  auto* scales = reinterpret_cast<float*>(head + layout.value_scales());
  auto* gains = scratch.take<float>(values.cols);
  column_means<Math>(values, means);
  std::fill_n(scales, values.cols, Math::kQuantised ? 0.0F : 1.0F);
  if constexpr (Math::kQuantised) {
    for (int r = 0; r < values.rows; ++r) {
      for (int i = 0; i < values.cols; i += kLanes) {
        store(hn::Max(load(scales + i), hn::Abs(load(values.row(r) + i) - load(means + i))), scales + i);
      }
    }
    for (int i = 0; i < values.cols; ++i) {
      scales[i] = step_for(scales[i], Math::kWeightLimit);
      gains[i] = 1 / scales[i];
    }
  }

  const std::array<uint8_t, kBlockKeys> order = key_order();
  for (int first = 0; first < values.rows; first += kBlockKeys) {
    for (int k = 0; k < layout.kValueDepth; ++k) {
      for (int i = 0; i < layout.columns; i += kLanes) {
        Words word = hn::Zero(kWords);
#pragma unroll
        for (int part = 0; part < Math::kValuesPerWord; ++part) {
          const int key = first + (Math::kQuantised ? order[4 * k + part] : k);
          if (key >= values.rows || i >= values.cols) continue;
          const Floats value = load(values.row(key) + i);
          if constexpr (Math::kQuantised) {
            const Words rounded = round_to_words((value - load(means + i)) * load(gains + i));
            word |= hn::ShiftLeftSame(rounded & hn::Set(kWords, 0xff), 8 * part);
          } else {
            word = hn::BitCast(kWords, value);
          }
        }
        store(word, reinterpret_cast<Word*>(head + layout.value_panel(first, i)) + k * kPanel + i % kPanel);
      }
    }
  }
}

template <class Math>
void remember(const Tensor& keys, const Tensor& values, std::byte* head, Arena& scratch) {
  {
    const Arena::Scope scope(scratch);
    remember_keys<Math>(gathered(keys, scratch), head, scratch);
  }
  const Arena::Scope scope(scratch);
  remember_values<Math>(gathered(values, scratch), head, scratch);
}
