#pragma once

// The vector code, as single-threaded routines over pieces of an operation. cpu_step.cc deals the pieces out.

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "headrace/kernels/cpu/isa.h"
#include "headrace/kernels/step.h"

namespace headrace::cpu {

// Products are written over 32-bit words, each holding one fp32 value or four int8 ones.
using Word = int32_t;

// Rows of activations, normalised and quantised for a product.
struct Operand {
  Word* words = nullptr;
  float* scales = nullptr;
  int rows = 0;
  ptrdiff_t stride = 0;
  Bounds bounds = {};  // that prepare clamps to

  [[nodiscard]] Operand slice(int first, int count) const {
    return {words + first * stride, scales + first, count, stride, bounds};
  }
};

// An operand has room for its rows rounded up to this.
inline constexpr int kOperandRowMultiple = 32;
// The most rows in one call of multiply. As int8, 96 rows of the widest layers take half of a 1 MiB L2 cache. CPUs with
// AMX have 2 MiB.
inline constexpr int kVectorBlockRows = 96;
inline constexpr int kBlockRows = 128;

// How rows are best cut up.
struct Blocks {
  int multiple = 1;
  int most = kVectorBlockRows;
};

// What becomes of a product on its way out.
struct Output {
  Activation activation = Activation::none;
  bool add = false;     // to what is there
  bool coarse = false;  // it is about to be rounded to 8 bits, so its activation may err a little
};

// The calling thread's own scratch memory.
Arena& scratch();

// For a single head.
struct HeadRoutines {
  int query_rows;  // the most in one call of attend
  size_t (*bytes)(const MemoryShape& shape);
  void (*remember)(const Tensor& keys, const Tensor& values, std::byte* head, Arena& scratch);
  // `ahead` is fetched meanwhile.
  void (*attend)(const Tensor& queries, const std::byte* head, int length, const Tensor& out,
                 std::span<const Tensor> ahead, Arena& scratch);
};

// For one instruction set and one precision. Scratch memory comes from `scratch` and is given back.
struct ProductRoutines {
  Blocks blocks;
  int (*words)(int inputs);
  size_t (*packed_bytes)(int inputs, int outputs);
  void (*pack)(std::span<const float> weights, std::span<const float> bias, std::byte* packed, Arena& scratch);
  void (*select)(const Linear& layer, std::span<const int> outputs, std::byte* packed);
  // One output's weights, times `gain`. `out` has room for them rounded up to kWidthMultiple.
  void (*unpack)(const Linear& layer, int output, float gain, float* out);
  // Makes the layer's inputs for the output rows from `first_row` on.
  void (*prepare)(const Tensor& x, int first_row, const LinearOptions& options, const Operand& out, Arena& scratch);
  // Computes `out.cols` outputs from `first_output` on. Both are rounded up to kPackOutputs, and `out` has room.
  void (*multiply)(const Operand& x, const Linear& layer, int first_output, Output how, const Tensor& out);

  // Does the tile's arithmetic on registers alone for about a millisecond, and returns the number of operations.
  double (*peak)();

  HeadRoutines kept;     // for memories, which a few queries read again and again
  HeadRoutines passing;  // for keys that many queries read once
  // Against a kept head.
  void (*score)(const Tensor& queries, const std::byte* head, const Tensor& out, Arena& scratch);
};

// The head that starts `offset` bytes into each page.
struct PagedHead {
  std::span<std::byte* const> pages;
  size_t offset = 0;
};

struct PagedQueries {
  Tensor rows;
  float scale = 1;
  const float* bias = nullptr;  // if not null, row r adds bias[key - r] to each key's score
  PagedHead next = {};          // the pages in use of the head that comes next, which are fetched meanwhile
};

// Of consecutive positions, each with the `heads` queries that share a head of keys.
struct CausalQueries {
  Tensor rows;
  int heads = 1;
  int first_position = 0;
  float scale = 1;
  int window = 0;  // see HeadOptions
};

struct NearbyHead {
  Tensor queries, keys, values;
  int index = 0;
  const NearbyOptions* options = nullptr;
};

// For one type of number in the pages.
struct PageRoutines {
  void (*store)(const Tensor& keys, const Tensor& values, const PagedHead& head, int first_position);
  // Every query against the positions [0, length).
  void (*attend)(const PagedQueries& queries, const PagedHead& head, int length, const Tensor& out, Arena& scratch);
  // Each query against the positions up to its own.
  void (*attend_causally)(const CausalQueries& queries, const PagedHead& head, const Tensor& out, Arena& scratch);
};

// One run's rows, for one head of keys. The states are that head's.
struct DeltaRun {
  Tensor x;
  Tensor controls;
  int head = 0;
  const float* old_state = nullptr;
  float* new_state = nullptr;
};

struct Routines {
  ProductRoutines fp32;
  ProductRoutines int8;
  ProductRoutines bf16;
  ProductRoutines int4;
  PageRoutines fp32_pages;
  PageRoutines bf16_pages;
  PageRoutines int8_pages;
  void (*normalise)(const float* x, int width, const Norm& norm, float* out);
  void (*activate)(Activation activation, float* x, int width);
  void (*convolve)(const Tensor& x, int row, const Table& filters, float* out);
  void (*attend_nearby)(const NearbyHead& head, int row, float* out, Arena& scratch);
  // As fast as memory can be read. The result only keeps the reads from being left out.
  Word (*read_through)(std::span<const Word> words);
  void (*rotate_head)(float* head, int size, const float* cosines);
  void (*gated_delta)(const DeltaRun& run, const DeltaLayer& layer, const Tensor& out, Arena& scratch);
  // `logits` are those of the tokens from `first_token` on. They overlap the query's range.
  void (*summarise)(std::span<const float> logits, int first_token, const LogitQuery& query, LogitSummary& summary,
                    Arena& scratch);
  // Offers the candidates of a query with a top_k or top_p. `logits` are those of the whole row.
  void (*sample)(std::span<const float> logits, const LogitQuery& query, LogitSummary& summary, Arena& scratch);

  [[nodiscard]] const ProductRoutines& at(Precision precision) const {
    return *std::array{&fp32, &int8, &bf16, &int4}[static_cast<size_t>(precision)];
  }
  [[nodiscard]] const PageRoutines& at(const PageShape& shape) const {
    if (shape.precision == Precision::fp32) return fp32_pages;
    return shape.precision == Precision::bf16 ? bf16_pages : int8_pages;
  }
};

Routines routines_for(Isa isa);

}  // namespace headrace::cpu
