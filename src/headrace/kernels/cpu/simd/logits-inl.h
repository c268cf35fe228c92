// Answers a query about a stretch of one row's logits.

HWY_INLINE auto scramble(hn::Vec<hn::ScalableTag<uint32_t>> bits) {
  const hn::ScalableTag<uint32_t> tag;
  bits = (bits ^ hn::ShiftRight<16>(bits)) * hn::Set(tag, 0x85ebca6bU);
  bits = (bits ^ hn::ShiftRight<13>(bits)) * hn::Set(tag, 0xc2b2ae35U);
  return bits ^ hn::ShiftRight<16>(bits);
}

// The token with the largest logit / temperature plus this noise is a sample from the softmax. The noise depends on
// the seed and the token alone, so stretches can be searched apart and in any order.
HWY_INLINE Floats gumbel_noise(int first_token, uint64_t seed) {
  const hn::ScalableTag<uint32_t> tag;
  const auto low = hn::Set(tag, static_cast<uint32_t>(seed));
  const auto high = hn::Set(tag, static_cast<uint32_t>(seed >> 32));
  const auto bits = scramble(scramble(hn::Iota(tag, first_token) ^ low) + high);
  const Floats whole = hn::ConvertTo(kFloats, hn::BitCast(kWords, hn::ShiftRight<9>(bits)));
  const Floats uniform = (whole + splat(0.5F)) * splat(0x1p-23F);
  return hn::Neg(hn::Log(kFloats, hn::Neg(hn::Log(kFloats, uniform))));
}

// One over the temperature, but never so large that a rank overflows.
float sharpness(const LogitQuery& query) { return 1 / std::max(query.temperature, 1e-20F); }

// A capped and nudged copy of the logits that lie in a query's range, padded with kImpossible to whole vectors.
struct Considered {
  Considered(std::span<const float> given, int first_token, const LogitQuery& query, Arena& scratch)
      : begin(std::max(query.begin, first_token)) {
    const int end = std::min(query.end, first_token + static_cast<int>(given.size()));
    const size_t count = round_up(end - begin, kLanes);
    logits = {scratch.take<float>(count), count};
    store(splat(kImpossible), &logits[count - kLanes]);
    std::copy_n(given.begin() + (begin - first_token), end - begin, logits.begin());
    for (int i = 0; query.cap > 0 && i < end - begin; i += kLanes) {
      const size_t real = std::min(kLanes, end - begin - i);
      hn::StoreN(soft_cap(hn::LoadN(kFloats, &logits[i], real), query.cap), kFloats, &logits[i], real);
    }
    banned = {std::ranges::lower_bound(query.banned, begin), std::ranges::lower_bound(query.banned, end)};
    for (auto nudge = std::ranges::lower_bound(query.nudges, begin, {}, &Nudge::token);
         nudge != query.nudges.end() && nudge->token < end; ++nudge) {
      float& logit = logits[nudge->token - begin];
      logit = (logit < 0 ? logit * nudge->penalty : logit / nudge->penalty) + nudge->bias;
    }
  }

  void ban() const {
    for (const int token : banned) logits[token - begin] = kImpossible;
  }

  [[nodiscard]] float peak() const {
    // From both ends, in two chains.
    Floats front = splat(kImpossible);
    Floats back = front;
    for (size_t i = 0; 2 * i < logits.size(); i += kLanes) {
      front = hn::Max(front, load(&logits[i]));
      back = hn::Max(back, load(&logits[logits.size() - kLanes - i]));
    }
    return hn::ReduceMax(kFloats, hn::Max(front, back));
  }

  int begin;
  std::span<float> logits;
  std::span<const int> banned;
};

// Offers the tokens of one vector that rank above `bar`, and returns the rank that later ones must beat.
HWY_INLINE float offer_vector(const Considered& considered, int first, const LogitQuery& query, float bar,
                              LogitSummary& summary) {
  const int token = considered.begin + first;
  Floats rank = load(&considered.logits[first]);
  if (query.temperature > 0) rank = hn::MulAdd(rank, splat(sharpness(query)), gumbel_noise(token, query.seed));
  if (hn::AllFalse(kFloats, rank > splat(bar))) return bar;
  std::array<float, kLanes> ranks{};
  store(rank, ranks.data());
  for (int lane = 0; lane < kLanes; ++lane) {
    if (ranks[lane] > bar && !std::ranges::binary_search(considered.banned, token + lane)) {
      summary.offer({.token = token + lane, .logit = considered.logits[first + lane], .rank = ranks[lane]},
                    query.candidates);
    }
  }
  return summary.count == query.candidates ? summary.best[summary.count - 1].rank : bar;
}

void summarise(std::span<const float> logits, int first_token, const LogitQuery& given, LogitSummary& summary,
               Arena& scratch) {
  const LogitQuery query = given;  // a copy, which the stores of candidates cannot alias
  const Arena::Scope scope(scratch);
  const Considered considered(logits, first_token, query, scratch);
  if (!query.sum_banned) considered.ban();
  const float peak = considered.peak();
  summary.max = peak;
  if (peak == kImpossible) return;

  const std::span<const float> all = considered.logits;
  Floats total = splat(0);
#pragma unroll 4
  for (size_t i = 0; i < all.size(); i += kLanes) {
    total += exp2((load(&all[i]) - splat(peak)) * splat(std::numbers::log2e_v<float>));
  }
  summary.log_sum = peak + std::log(hn::ReduceSum(kFloats, total));

  // A lone best candidate can only be the peak, which spares the offers on the way up to it.
  if (query.candidates == 1 && query.temperature <= 0 && (considered.banned.empty() || !query.sum_banned)) {
    const size_t at = hn::Find(kFloats, peak, all.data(), all.size());
    if (at < all.size())
      summary.offer({.token = considered.begin + static_cast<int>(at), .logit = peak, .rank = peak}, 1);
    return;
  }
  float bar = kImpossible;
  for (int i = 0; query.candidates > 0 && i < std::ssize(all); i += kLanes) {
    bar = offer_vector(considered, i, query, bar, summary);
  }
}
