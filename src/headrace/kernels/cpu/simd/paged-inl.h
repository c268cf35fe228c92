// Attention over the pages of a text. In a page, a head has its keys as [head size][kPageTokens], then its values as
// [kPageTokens][head size]. At int8 the scales of its keys follow, and then those of its values.

static_assert(kPageTokens % kLanes == 0);

// Not fp16, whose range T5's activations can leave.
using Narrow = hwy::bfloat16_t;
constexpr hn::Rebind<Narrow, hn::ScalableTag<float>> kNarrows;

HWY_INLINE Floats load(const Narrow* from) { return hn::PromoteTo(kFloats, hn::LoadU(kNarrows, from)); }

HWY_INLINE void store(Floats value, Narrow* to) {
  const hn::Rebind<uint16_t, hn::ScalableTag<float>> halves;
  const hn::ScalableTag<uint32_t> wholes;
  const auto rounded = hn::ShiftRight<16>(hn::BitCast(wholes, value) + hn::Set(wholes, 0x8000));
  hn::StoreU(hn::TruncateTo(halves, rounded), halves, reinterpret_cast<uint16_t*>(to));
}

constexpr hn::Rebind<int8_t, hn::ScalableTag<float>> kSignedBytes;

HWY_INLINE Floats load(const int8_t* from) {
  return hn::ConvertTo(kFloats, hn::PromoteTo(kWords, hn::LoadU(kSignedBytes, from)));
}

HWY_INLINE void store(Floats value, int8_t* to) { store_low_bytes(round_to_words(value), to); }

template <class Element>
constexpr bool kIsScaled = std::is_same_v<Element, int8_t>;

template <class Element>
HWY_INLINE Element* page_at(const PagedHead& head, int position) {
  return reinterpret_cast<Element*>(head.pages[position / kPageTokens] + head.offset);
}

// The scale of the key at that position. That of its value lies kPageTokens further.
HWY_INLINE float* scale_at(const PagedHead& head, int size, int position) {
  return reinterpret_cast<float*>(page_at<int8_t>(head, position) + 2 * kPageTokens * size) + position % kPageTokens;
}

// Notes the step of a key or a value at int8, and returns its inverse.
HWY_INLINE Floats choose_step(const float* values, int size, float* step) {
  Floats largest = splat(0);
  for (int i = 0; i < size; i += kLanes) largest = hn::Max(largest, hn::Abs(load(values + i)));
  *step = step_for(hn::ReduceMax(kFloats, largest), kActivationLimit);
  return splat(1 / *step);
}

template <class Element>
void store_tokens(const Tensor& keys, const Tensor& values, const PagedHead& head, int first_position) {
  const int size = keys.cols;
  for (int r = 0; r < keys.rows; ++r) {
    auto* page = page_at<Element>(head, first_position + r);
    const int slot = (first_position + r) % kPageTokens;
    Floats key_gain = splat(1);
    Floats value_gain = splat(1);
    if constexpr (kIsScaled<Element>) {
      float* scale = scale_at(head, size, first_position + r);
      key_gain = choose_step(keys.row(r), size, scale);
      value_gain = choose_step(values.row(r), size, scale + kPageTokens);
    }
    for (int i = 0; i < size; i += kLanes) {
      store(load(values.row(r) + i) * value_gain, page + (kPageTokens + slot) * size + i);
      std::array<Element, kLanes> key;
      store(load(keys.row(r) + i) * key_gain, key.data());
#pragma unroll
      for (int lane = 0; lane < kLanes; ++lane) page[(i + lane) * kPageTokens + slot] = key[lane];
    }
  }
}

// Pages lie far apart and are read once a step, so the hardware does not foresee them. This takes a few of a head's
// pages at a time and goes round them, which keeps more reads in flight than one page after another would.
class PageFetcher {
 public:
  // A turn is due for every so many elements that are read.
  static constexpr int kTurnElements = 64;

  PageFetcher(const PagedHead& head, size_t bytes) : head_(head), bytes_(bytes) {}

  template <class Element>
  HWY_INLINE void take_turn() {
    constexpr size_t kPagesAtOnce = 4;
    constexpr size_t kTurnBytes = kTurnElements * sizeof(Element);
    if (head_.pages.empty()) return;
    const std::byte* at = head_.pages[page_] + head_.offset + done_;
#pragma unroll
    for (size_t line = 0; line < kTurnBytes; line += 64) __builtin_prefetch(at + line, 0, 2);
    if (++page_ < std::min(kPagesAtOnce, head_.pages.size())) return;
    done_ += kTurnBytes;
    if (done_ >= bytes_) {
      head_.pages = head_.pages.subspan(page_);
      done_ = 0;
    }
    page_ = 0;
  }

 private:
  PagedHead head_;
  size_t bytes_;
  size_t page_ = 0;
  size_t done_ = 0;
};

// A query's sums are split this many ways, to hide the latency of a multiply-add.
constexpr int kChains = 4;
// Queries that share each load of a key or a value. That leaves the order of each one's sums as it is.
constexpr int kPagedRows = kLanes == 16 ? 4 : 2;

template <int kRows>
struct Chains {
  HWY_INLINE Chains() {
#pragma unroll
    for (int r = 0; r < kRows; ++r) sums[r] = {splat(0), splat(0), splat(0), splat(0)};
  }
  // Row r adds `shared` times factors[r * stride].
  HWY_INLINE void add(int chain, Floats shared, const float* factors, ptrdiff_t stride) {
#pragma unroll
    for (int r = 0; r < kRows; ++r) sums[r][chain] = hn::MulAdd(splat(factors[r * stride]), shared, sums[r][chain]);
  }
  [[nodiscard]] HWY_INLINE Floats total(int r) const { return (sums[r][0] + sums[r][1]) + (sums[r][2] + sums[r][3]); }

  std::array<std::array<Floats, kChains>, kRows> sums;
};

// Turns scores into weights in place, and returns the factor that makes them sum to 1.
HWY_INLINE float soften(float* scores, int length, Floats peak) {
  peak = hn::MaxOfLanes(kFloats, peak);
  Floats total = splat(0);
  for (int first = 0; first < length; first += kLanes) {
    const Floats weight = exp2((load(scores + first) - peak) * splat(std::numbers::log2e_v<float>));
    store(weight, scores + first);
    total += weight;
  }
  return 1 / hn::ReduceSum(kFloats, total);
}

template <class Element, int kRows>
HWY_INLINE void score_pages(const PagedQueries& queries, int row, const PagedHead& head, int length,
                            const Tensor& scores, std::array<Floats, kRows>& peaks, PageFetcher& next) {
  const int size = queries.rows.cols;
  const float* query = queries.rows.row(row);
  for (int first = 0; first < length; first += kLanes) {
    const Element* keys = page_at<Element>(head, first) + first % kPageTokens;
    Chains<kRows> chains;
    for (int i = 0; i < size; i += kChains) {
      if (i * kLanes % PageFetcher::kTurnElements == 0) next.take_turn<Element>();
#pragma unroll
      for (int c = 0; c < kChains; ++c) {
        chains.add(c, load(keys + (i + c) * kPageTokens), query + i + c, queries.rows.stride);
      }
    }
    // Past the end, a page holds whatever its last owner left.
    const auto real = hn::FirstN(kFloats, std::min(kLanes, length - first));
#pragma unroll
    for (int r = 0; r < kRows; ++r) {
      Floats score = chains.total(r) * splat(queries.scale);
      if constexpr (kIsScaled<Element>) score *= load(scale_at(head, size, first));
      if (queries.bias != nullptr) score += load(queries.bias + first - (row + r));
      score = hn::IfThenElse(real, score, splat(kImpossible));
      store(score, scores.row(r) + first);
      peaks[r] = hn::Max(peaks[r], score);
    }
  }
}

// The columns from `column` on, kVectors vectors at a time and then fewer.
template <class Element, int kRows, int kVectors>
HWY_INLINE void mix_pages(const Tensor& weights, const std::array<float, kRows>& shares, const PagedHead& head,
                          const Tensor& out, int column, PageFetcher& next) {
  const int size = out.cols;
  for (; column + kVectors * kLanes <= size; column += kVectors * kLanes) {
    Chains<kRows> chains;
    for (int first = 0; first < weights.cols; first += kPageTokens) {
      const Element* values = page_at<Element>(head, first) + kPageTokens * size + column;
      for (int key = first; key < std::min(first + kPageTokens, weights.cols); ++key, values += size) {
        if (key * kVectors * kLanes % PageFetcher::kTurnElements == 0) next.take_turn<Element>();
#pragma unroll
        for (int v = 0; v < kVectors; ++v) chains.add(v, load(values + v * kLanes), weights.data + key, weights.stride);
      }
    }
#pragma unroll
    for (int r = 0; r < kRows; ++r) {
#pragma unroll
      for (int v = 0; v < kVectors; ++v) store(chains.sums[r][v] * splat(shares[r]), out.row(r) + column + v * kLanes);
    }
  }
  if constexpr (kVectors > 1) mix_pages<Element, kRows, kVectors / 2>(weights, shares, head, out, column, next);
}

template <class Element, int kRows>
HWY_INLINE void attend_rows(const PagedQueries& queries, int row, const PagedHead& head, const Tensor& weights,
                            const Tensor& out, PageFetcher& next) {
  std::array<Floats, kRows> peaks;
  peaks.fill(splat(kImpossible));
  score_pages<Element, kRows>(queries, row, head, weights.cols, weights, peaks, next);
  std::array<float, kRows> shares{};
#pragma unroll
  for (int r = 0; r < kRows; ++r) shares[r] = soften(weights.row(r), weights.cols, peaks[r]);
  for (int first = 0; kIsScaled<Element> && first < weights.cols; first += kLanes) {
    const Floats scales = hn::LoadN(kFloats, scale_at(head, out.cols, first) + kPageTokens, weights.cols - first);
#pragma unroll
    for (int r = 0; r < kRows; ++r) store(load(weights.row(r) + first) * scales, weights.row(r) + first);
  }
  mix_pages<Element, kRows, kChains>(weights, shares, head, out.slice(row, kRows), 0, next);
}

template <class Element>
void attend_pages(const PagedQueries& queries, const PagedHead& head, int length, const Tensor& out, Arena& scratch) {
  const Arena::Scope scope(scratch);
  const int stride = round_up(length, kLanes);
  const Tensor weights = {scratch.take<float>(kPagedRows * stride), kPagedRows, length, stride};
  PageFetcher next(queries.next,
                   (sizeof(Element) * out.cols + (kIsScaled<Element> ? sizeof(float) : 0)) * 2 * kPageTokens);
  int row = 0;
  for (; row + kPagedRows <= out.rows; row += kPagedRows) {
    attend_rows<Element, kPagedRows>(queries, row, head, weights, out, next);
  }
  for (; row < out.rows; ++row) attend_rows<Element, 1>(queries, row, head, weights, out, next);
  if constexpr (kIsScaled<Element>) {
    for (int turn = 0; turn < 2 * std::ssize(queries.next.pages); ++turn) next.take_turn<Element>();  // the scales
  }
}
