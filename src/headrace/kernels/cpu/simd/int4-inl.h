// A panel at int4: a byte for each group, which chooses its table, and then the weights. A group is the 16 bytes that
// one byte shuffle looks up: four columns of a pair of words, the first in the low nibbles and the second in the high.

constexpr int kGroupColumns = 4;
using GroupWeights = std::array<std::array<uint8_t, 8>, kGroupColumns>;

// The tables of consecutive groups, side by side.
template <class Tag>
HWY_INLINE hn::Vec<Tag> load_tables(Tag tag, const Int4Tables::Levels* levels, const uint8_t* choices) {
  constexpr size_t kGroups = hn::MaxLanes(Tag()) / sizeof(Int4Tables::Levels);
  if constexpr (kGroups == 1) {
    return hn::Load(tag, levels[*choices].data());
  } else {
    const hn::Half<Tag> half;
    return hn::Combine(tag, load_tables(half, levels, choices + kGroups / 2), load_tables(half, levels, choices));
  }
}

// Tries them all: a weight's errors under every table are one row to add.
int best_table(const Int4Tables& tables, const GroupWeights& group) {
  const hn::ScalableTag<uint16_t> tag;
  constexpr int kVectors = 8;
  constexpr int kErrorLanes = 2 * kLanes;
  std::array<uint16_t, Int4Tables::kCount> totals;
  auto least = hn::Set(tag, 0xffff);
  for (int first = 0; first < Int4Tables::kCount; first += kVectors * kErrorLanes) {
    std::array<decltype(least), kVectors> sums;
    sums.fill(hn::Zero(tag));
    for (const auto& column : group) {
#pragma nounroll
      for (const uint8_t weight : column) {
#pragma unroll
        for (int v = 0; v < kVectors; ++v) {
          sums[v] = hn::SaturatedAdd(sums[v], hn::Load(tag, &tables.errors[weight][first + v * kErrorLanes]));
        }
      }
    }
#pragma unroll
    for (int v = 0; v < kVectors; ++v) {
      hn::StoreU(sums[v], tag, &totals[first + v * kErrorLanes]);
      least = hn::Min(least, sums[v]);
    }
  }
  return static_cast<int>(hn::Find(tag, hn::ReduceMin(tag, least), totals.data(), totals.size()));
}

template <class Int8Math>
struct Int4Halves {
  using Math = Int8Math;
  static constexpr int kGroups = kPanel / kGroupColumns;
  static constexpr int kPairBytes = kPanel * sizeof(Word) + kGroups;

  static const Int4Tables& tables() {
    static const Int4Tables made(Math::kWeightLimit);
    return made;
  }
  // Whole cache lines.
  static int choice_words(int depth) { return round_up(depth / 2 * kGroups, 64) / static_cast<int>(sizeof(Word)); }
  static size_t bytes(int depth) { return Panel::bytes(depth / 2) + choice_words(depth) * sizeof(Word); }

  static void fill(Panel& panel, const Tensor& columns) {
    const Int4Tables& all = tables();
    const int depth = words_for<Math>(columns.cols);
    for (int column = 0; column < kPanel; ++column) {
      // Rotated and rounded to bytes in place, as a row of activations is.
      static_assert(Int4Tables::kZero == IntegerMath::kZeroPoint && Int4Tables::kSteps == kActivationLimit);
      float* values = columns.row(column);
      const float step = encode_row<IntegerMath>(values, columns.cols, values, reinterpret_cast<Word*>(values));
      panel.scale[column] = step * Int4Tables::kSteps / (Math::kWeightLimit * rotation_size(columns.cols));
    }
    panel.start.fill(0);
    std::fill_n(panel.words(), choice_words(depth), 0);
    auto* choice = reinterpret_cast<uint8_t*>(panel.words());
    auto* nibbles = reinterpret_cast<uint8_t*>(panel.words() + choice_words(depth));
    for (int pair = 0; pair < depth / 2; ++pair) {
      for (int first = 0; first < kPanel; first += kGroupColumns) {
        GroupWeights group;
        for (int c = 0; c < kGroupColumns; ++c) std::memcpy(group[c].data(), columns.row(first + c) + 2 * pair, 8);
        const int table = best_table(all, group);
        *choice++ = static_cast<uint8_t>(table);
        for (int c = 0; c < kGroupColumns; ++c) {
          int total = 0;
          for (int i = 0; i < 4; ++i) {
            const int low = all.nearest[table][group[c][i]];
            const int high = all.nearest[table][group[c][4 + i]];
            total += all.levels[table][low] + all.levels[table][high];
            *nibbles++ = static_cast<uint8_t>(low | high << 4);
          }
          panel.start[first + c] -= Math::kZeroPoint * total;
        }
      }
    }
  }

  Int4Halves(const Panel& panel, int depth)
      : levels(tables().levels.data()),
        choices(reinterpret_cast<const uint8_t*>(panel.words())),
        words(panel.words() + choice_words(depth)) {}

  [[nodiscard]] HWY_INLINE std::array<Words, 2> widen(ptrdiff_t pair, int vector) const {
    const hn::ScalableTag<int8_t> tag;
    const auto table = load_tables(tag, levels, choices + pair * kGroups + vector * (kLanes / kGroupColumns));
    const auto both = hn::BitCast(kBytes, load(words + pair * kPanel + vector * kLanes));
    return {hn::BitCast(kWords, hn::TableLookupBytes(table, hn::BitCast(tag, both & hn::Set(kBytes, 0xf)))),
            hn::BitCast(kWords, hn::TableLookupBytes(table, hn::BitCast(tag, hn::ShiftRight<4>(both))))};
  }

  const Int4Tables::Levels* levels;
  const uint8_t* choices;
  const Word* words;
};
