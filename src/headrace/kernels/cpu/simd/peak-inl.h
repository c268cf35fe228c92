// What the hardware does when nothing else is in the way, for `bench kernels` to compare with.

// The compiler must now take the vector for a new value, which is used.
HWY_INLINE void obscure(Words& words) {
#if HWY_ARCH_X86
  asm volatile("" : "+v"(words.raw));
#else
  asm volatile("" : "+w"(words.raw));
#endif
}

template <class Math>
double peak() {
  constexpr int kRounds = 1 << 18;
  constexpr int kSums = Math::kTileRows * kTileVectors;
  std::array<Words, kSums> sums;
  sums.fill(hn::Zero(kWords));
  Words x = hn::BitCast(kWords, splat(1));
  Words weights = x;
  Words other_weights = x;
  for (int round = 0; round < kRounds; ++round) {
#pragma unroll
    for (int i = 0; i < kSums; ++i) {
      obscure(x);
      obscure(weights);
      if constexpr (kIsQuad<Math>) {
        obscure(other_weights);
        sums[i] = Math::accumulate(sums[i], x, weights, x, other_weights);
      } else {
        sums[i] = Math::accumulate(sums[i], x, weights);
      }
      obscure(sums[i]);
    }
  }
  return 2.0 * kRounds * kSums * kLanes * Math::kValuesPerWord * (kIsQuad<Math> ? 2 : 1);
}

// Several streams at once keep more reads in flight than one does.
Word read_through(std::span<const Word> words) {
  constexpr size_t kStreams = 4;
  const size_t length = words.size() / kStreams / kLineWords * kLineWords;
  Words total = hn::Zero(kWords);
  for (size_t at = 0; at < length; at += kLineWords) {
#pragma unroll
    for (size_t stream = 0; stream < kStreams; ++stream) total += load(&words[stream * length + at]);
  }
  return hn::ReduceSum(kWords, total);
}
