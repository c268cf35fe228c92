// Products on AMX, whose eight registers each hold 16 rows of 16 words. In assembly, for the same reason as DotMath.

#if HWY_TARGET == HWY_AVX3

constexpr int kMatrixSide = 16;
// Four registers of sums, fed by two of each operand.
constexpr int kSquareSide = 2 * kMatrixSide;
static_assert(kOperandRowMultiple % kSquareSide == 0);

// The registers may be used while this lives. Releasing them spares the kernel 8 KB at each switch of threads.
class MatrixRegisters {
 public:
  MatrixRegisters() {
    struct alignas(64) Shapes {
      std::array<uint8_t, 16> palette = {1};
      std::array<uint16_t, 16> row_bytes = {64, 64, 64, 64, 64, 64, 64, 64};
      std::array<uint8_t, 16> rows = {16, 16, 16, 16, 16, 16, 16, 16};
    };
    static constexpr Shapes kShapes;
    asm volatile("ldtilecfg %0" : : "m"(kShapes));
  }
  MatrixRegisters(const MatrixRegisters&) = delete;
  MatrixRegisters& operator=(const MatrixRegisters&) = delete;
  ~MatrixRegisters() { asm volatile("tilerelease"); }
};

template <int kRegister>
HWY_INLINE void load_matrix(const Word* from, ptrdiff_t stride) {
  asm volatile("tileloadd (%0,%1,4), %%tmm%c2" : : "r"(from), "r"(stride), "i"(kRegister) : "memory");
}

// For words that need not stay in L1.
template <int kRegister>
HWY_INLINE void stream_matrix(const Word* from, ptrdiff_t stride) {
  asm volatile("tileloaddt1 (%0,%1,4), %%tmm%c2" : : "r"(from), "r"(stride), "i"(kRegister) : "memory");
}

template <int kRegister>
HWY_INLINE void store_matrix(Word* to, ptrdiff_t stride) {
  asm volatile("tilestored %%tmm%c2, (%0,%1,4)" : : "r"(to), "r"(stride), "i"(kRegister) : "memory");
}

// What a word holds.
enum class Elements : uint8_t { int8, bf16 };

template <Elements kElements, int kSums, int kX, int kWeights>
HWY_INLINE void multiply_matrices() {
  if constexpr (kElements == Elements::int8) {
    asm volatile("tdpbusd %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(kSums), "i"(kX), "i"(kWeights));
  } else {
    asm volatile("tdpbf16ps %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(kSums), "i"(kX), "i"(kWeights));
  }
}

// As Product, for kSquareSide rows and columns. The depth is a multiple of kMatrixSide.
struct Square {
  const Word* x;
  ptrdiff_t x_stride;
  const Word* weights;
  ptrdiff_t weights_stride;
  int depth;
  const Word* start = nullptr;  // null: zeros
  ptrdiff_t start_stride = 0;
  Word* sums;
  ptrdiff_t sums_stride;
  bool tall = true;  // otherwise only the upper half
  bool wide = true;  // otherwise only the left half
};

// The matrix unit works beside the vector units, but only on instructions that lie close together. So `meanwhile` is
// called after each kMatrixSide words of depth, to do a little of something else.
template <Elements kElements, class Meanwhile>
HWY_INLINE void multiply_square(const Square square, const Meanwhile& meanwhile) {
  const auto [x, x_stride, weights, weights_stride, depth, start, start_stride, sums, sums_stride, tall, wide] = square;
  if (start == nullptr) {
    asm volatile("tilezero %tmm0; tilezero %tmm1; tilezero %tmm2; tilezero %tmm3");
  } else {
    load_matrix<0>(start, start_stride);
    if (wide) load_matrix<1>(start + kMatrixSide, start_stride);
    if (tall) load_matrix<2>(start + kMatrixSide * start_stride, start_stride);
    if (tall && wide) load_matrix<3>(start + kMatrixSide * start_stride + kMatrixSide, start_stride);
  }
  for (ptrdiff_t k = 0; k < depth; k += kMatrixSide) {
    load_matrix<4>(x + k, x_stride);
    stream_matrix<6>(weights + k * weights_stride, weights_stride);
    multiply_matrices<kElements, 0, 4, 6>();
    if (wide) {
      stream_matrix<7>(weights + k * weights_stride + kMatrixSide, weights_stride);
      multiply_matrices<kElements, 1, 4, 7>();
    }
    if (tall) {
      load_matrix<5>(x + kMatrixSide * x_stride + k, x_stride);
      multiply_matrices<kElements, 2, 5, 6>();
      if (wide) multiply_matrices<kElements, 3, 5, 7>();
    }
    meanwhile();
  }
  store_matrix<0>(sums, sums_stride);
  if (wide) store_matrix<1>(sums + kMatrixSide, sums_stride);
  if (tall) store_matrix<2>(sums + kMatrixSide * sums_stride, sums_stride);
  if (tall && wide) store_matrix<3>(sums + kMatrixSide * sums_stride + kMatrixSide, sums_stride);
}

// With operands that are not zeros, on which the unit draws less power and may run faster.
double peak_of_matrices() {
  constexpr int kRounds = 1 << 15;
  constexpr int kMatrixWords = kMatrixSide * kMatrixSide;
  alignas(64) std::array<Word, kMatrixWords> words;
  for (uint32_t i = 0; i < kMatrixWords; ++i) words[i] = static_cast<Word>(i * 0x9e3779b9U);
  const MatrixRegisters registers;
  load_matrix<4>(words.data(), kMatrixSide);
  load_matrix<5>(words.data(), kMatrixSide);
  for (int round = 0; round < kRounds; ++round) {
    multiply_matrices<Elements::int8, 0, 4, 5>();
    multiply_matrices<Elements::int8, 1, 5, 4>();
    multiply_matrices<Elements::int8, 2, 4, 5>();
    multiply_matrices<Elements::int8, 3, 5, 4>();
  }
  return 2.0 * kRounds * 4 * kMatrixWords * kMatrixSide * DotMath::kValuesPerWord;
}

#endif
