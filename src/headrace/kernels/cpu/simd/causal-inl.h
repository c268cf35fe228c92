// A decoder's attention to its own pages. Its prompts are long and its queries share keys, so it is made of tiles, as a
// product is. Each sum runs in the order of its terms, whatever the tile's shape, so a position gets the same bits in a
// prompt as when it is decoded.

void rotate_head(float* head, int size, const float* cosines) {
  const int half = size / 2;
  const float* sines = cosines + half;
  for (int i = 0; i < half; i += kLanes) {
    const size_t count = std::min(kLanes, half - i);
    const auto part = [&](const float* from) { return hn::LoadN(kFloats, from + i, count); };
    const Floats first = part(head);
    const Floats second = part(head + half);
    hn::StoreN(first * part(cosines) - second * part(sines), kFloats, head + i, count);
    hn::StoreN(second * part(cosines) + first * part(sines), kFloats, head + half + i, count);
  }
}

template <int kRows, int kVectors>
struct FloatTile {
  HWY_INLINE FloatTile() {
#pragma unroll
    for (int r = 0; r < kRows; ++r) sums[r].fill(splat(0));
  }

  // Row r adds factors[r * stride + k] times each column's vector k, for k below `count`.
  template <class Element>
  HWY_INLINE void add(const float* factors, ptrdiff_t stride, const std::array<const Element*, kVectors>& columns,
                      ptrdiff_t step, int count) {
    for (ptrdiff_t k = 0; k < count; ++k) {
      std::array<Floats, kVectors> shared;
#pragma unroll
      for (int v = 0; v < kVectors; ++v) shared[v] = load(columns[v] + k * step);
#pragma unroll
      for (int r = 0; r < kRows; ++r) {
        const Floats factor = splat(factors[r * stride + k]);
#pragma unroll
        for (int v = 0; v < kVectors; ++v) sums[r][v] = hn::MulAdd(factor, shared[v], sums[r][v]);
      }
    }
  }

  HWY_INLINE void write(const Tensor& out, int column) const {
#pragma unroll
    for (int r = 0; r < kRows; ++r) {
#pragma unroll
      for (int v = 0; v < kVectors; ++v) store(sums[r][v], out.row(r) + column + v * kLanes);
    }
  }

  std::array<std::array<Floats, kVectors>, kRows> sums;
};

constexpr int kCausalRows = 6;
// Few rows take more vectors, to hide the latency of a multiply-add.
template <int kRows>
constexpr int kCausalVectors = kRows <= 3 ? 4 : kTileVectors;

// With `cold`, it fetches the pages as it goes: they lie far apart, so the hardware does not foresee them.
template <class Element, int kRows, int kVectors>
HWY_NOINLINE void score_keys(const Tensor& queries, const PagedHead& head, const Tensor& scores, bool cold, int first) {
  const int size = queries.cols;
  for (; first + (kVectors - 1) * kLanes < scores.cols; first += kVectors * kLanes) {
    std::array<const Element*, kVectors> keys{};
#pragma unroll
    for (int v = 0; v < kVectors; ++v) {
      keys[v] = page_at<Element>(head, first + v * kLanes) + (first + v * kLanes) % kPageTokens;
    }
    FloatTile<kRows, kVectors> tile;
    for (int i = 0; i < size; i += kWidthMultiple) {
      const int end = cold ? std::min(first + 2 * kVectors * kLanes, scores.cols) : 0;
      for (int ahead = first + kVectors * kLanes; ahead < end; ahead += kPageTokens) {
        const Element* next = page_at<Element>(head, ahead) + 2 * i * kPageTokens;
        for (int at = 0; at < 2 * kWidthMultiple * kPageTokens; at += 64 / sizeof(Element)) {
          __builtin_prefetch(next + at, 0, 2);
        }
      }
      tile.add(queries.data + i, queries.stride, keys, kPageTokens, kWidthMultiple);
      for (const Element*& column : keys) column += kWidthMultiple * kPageTokens;
    }
    tile.write(scores, first);
  }
  if constexpr (kVectors > 1) score_keys<Element, kRows, kVectors / 2>(queries, head, scores, false, first);
}

template <class Element, int kRows, int kVectors>
HWY_NOINLINE void mix_values(const Tensor& weights, const PagedHead& head, const Tensor& out, int column) {
  const int size = out.cols;
  for (; column + kVectors * kLanes <= size; column += kVectors * kLanes) {
    FloatTile<kRows, kVectors> tile;
    for (int first = 0; first < weights.cols; first += kPageTokens) {
      std::array<const Element*, kVectors> values{};
#pragma unroll
      for (int v = 0; v < kVectors; ++v) {
        values[v] = page_at<Element>(head, first) + kPageTokens * size + column + v * kLanes;
      }
      tile.add(weights.data + first, weights.stride, values, size, std::min(kPageTokens, weights.cols - first));
    }
    tile.write(out, column);
  }
  if constexpr (kVectors > 1) mix_values<Element, kRows, kVectors / 2>(weights, head, out, column);
}

// A tile's rows are consecutive among the queries of every position in turn, from `first` on.
template <class Element, int kRows>
void attend_tile(const CausalQueries& queries, int first, const PagedHead& all, const Tensor& out, Arena& scratch) {
  const Arena::Scope scope(scratch);
  const int size = queries.rows.cols / queries.heads;
  const auto place = [&](const Tensor& x, int r) {
    return x.row((first + r) / queries.heads) + (first + r) % queries.heads * size;
  };
  const auto end_of = [&](int r) { return queries.first_position + (first + r) / queries.heads + 1; };
  const auto start_of = [&](int r) { return queries.window > 0 ? std::max(end_of(r) - queries.window, 0) : 0; };
  // Positions are counted from the first page that any row sees.
  const int origin = start_of(0) / kPageTokens * kPageTokens;
  const PagedHead head = {all.pages.subspan(origin / kPageTokens), all.offset};

  const Tensor rows = {scratch.take<float>(kRows * size), kRows, size, size};
  for (int r = 0; r < kRows; ++r) {
    const float* query = place(queries.rows, r);
    for (int i = 0; i < size; i += kLanes) store(load(query + i) * splat(queries.scale), rows.row(r) + i);
  }
  const int longest = end_of(kRows - 1) - origin;
  const int stride = round_up(longest, kPageTokens) | kPageTokens;  // an odd count of cache lines
  const Tensor weights = {scratch.take<float>(kRows * stride), kRows, longest, stride};
  score_keys<Element, kRows, kCausalVectors<kRows>>(rows, head, weights, first == 0, 0);

  std::array<float, kRows> shares{};
  for (int r = 0; r < kRows; ++r) {
    float* scores = weights.row(r);
    const int length = end_of(r) - origin;
    const int start = start_of(r) - origin;
    const int aligned = start / kLanes * kLanes;
    std::fill(scores + aligned, scores + start, kImpossible);
    std::fill(scores + length, scores + round_up(length, kLanes), kImpossible);
    Floats peak = splat(kImpossible);
    for (int i = aligned; i < length; i += kLanes) peak = hn::Max(peak, load(scores + i));
    shares[r] = soften(scores + aligned, length - aligned, peak);
    std::fill(scores, scores + start, 0.0F);
    std::fill(scores + length, scores + longest, 0.0F);
  }

  mix_values<Element, kRows, kCausalVectors<kRows>>(weights, head, rows, 0);
  for (int r = 0; r < kRows; ++r) {
    float* result = place(out, r);
    for (int i = 0; i < size; i += kLanes) store(load(rows.row(r) + i) * splat(shares[r]), result + i);
  }
}

template <class Element>
void attend_causally(const CausalQueries& queries, const PagedHead& head, const Tensor& out, Arena& scratch) {
  const int count = queries.rows.rows * queries.heads;
  int first = 0;
  for (; first + kCausalRows <= count; first += kCausalRows) {
    attend_tile<Element, kCausalRows>(queries, first, head, out, scratch);
  }
  for (; first + 3 <= count; first += 3) attend_tile<Element, 3>(queries, first, head, out, scratch);
  for (; first + 2 <= count; first += 2) attend_tile<Element, 2>(queries, first, head, out, scratch);
  if (first < count) attend_tile<Element, 1>(queries, first, head, out, scratch);
}
