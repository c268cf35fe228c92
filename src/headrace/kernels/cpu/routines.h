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

// The most rows in one call of multiply. As int8, 96 rows of the widest layers take half of a 1 MiB L2 cache.
inline constexpr int kBlockRows = 96;
// The most rows in one call of attend: their scores and a block of keys and values stay in L1.
inline constexpr int kQueryRows = 24;

// What becomes of a product on its way out.
struct Output {
  Activation activation = Activation::none;
  bool add = false;  // to what is there
};

// For one instruction set and one precision. Scratch memory comes from `scratch` and is given back.
struct ProductRoutines {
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

  // The rest are for a single head.
  size_t (*head_bytes)(const MemoryShape& shape);
  void (*remember)(const Tensor& keys, const Tensor& values, std::byte* head, Arena& scratch);
  void (*attend)(const Tensor& queries, const std::byte* head, int length, const Tensor& out, Arena& scratch);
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
  PageRoutines wide;
  PageRoutines narrow;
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
  [[nodiscard]] const PageRoutines& at(const PageShape& shape) const { return shape.narrow ? narrow : wide; }
};

Routines routines_for(Isa isa);

}  // namespace headrace::cpu
