#include <algorithm>

#include "headrace/kernels/cpu/cpu_step.h"

namespace headrace::cpu {

std::byte* CpuStep::head_of(const Memory& memory, int head) const {
  return memory.data + routines_.at(memory.shape.precision).head_bytes(memory.shape) * head;
}

void CpuStep::remember(const Tensor& keys, const Tensor& values, const Memory& memory) {
  const MemoryShape& shape = memory.shape;
  for_each(shape.heads, [&](int head) {
    routines_.at(shape.precision)
        .remember(keys.part(head, shape.heads), values.part(head, shape.heads), head_of(memory, head), scratch());
  });
}

Tensor CpuStep::attention(const Tensor& qkv, int heads, Precision precision) {
  return attention(qkv.part(0, 3), qkv.part(1, 3), qkv.part(2, 3), heads, precision);
}

Tensor CpuStep::attention(const Tensor& queries, const Tensor& keys, const Tensor& values, int heads,
                          Precision precision) {
  const MemoryShape shape = {keys.rows, heads, keys.cols / heads, precision};
  const Memory memory = {arena_.take<std::byte>(routines_.at(precision).head_bytes(shape) * heads), shape};
  remember(keys, values, memory);
  const ContextRun run = {queries.rows, {.memories = memory.data}};
  return cross_attention(queries, {&run, 1}, shape, 0);
}

Tensor CpuStep::cross_attention(const Tensor& queries, std::span<const ContextRun> runs, const MemoryShape& shape,
                                size_t offset) {
  const Tensor out = make_tensor(arena_, queries.rows, queries.cols);
  const Arena::Scope scope(arena_);
  struct Tile {
    std::byte* memory;
    int length;
    int first_row;
    int rows;
  };
  auto* tiles = arena_.take<Tile>(queries.rows / kQueryRows + runs.size());
  int count = 0;
  int first_row = 0;
  for (const ContextRun& run : runs) {
    const int length = run.context.remembered > 0 ? run.context.remembered : shape.length;
    for (int r = 0; r < run.rows; r += kQueryRows) {
      tiles[count++] = {run.context.memories + offset, length, first_row + r, std::min(kQueryRows, run.rows - r)};
    }
    first_row += run.rows;
  }

  // Head by head, so that a head's keys and values stay in L2 for all of its tiles.
  const int heads = shape.heads;
  for_each(count * heads, [&](int piece) {
    const int head = piece / count;
    const auto& [memory, length, first, rows] = tiles[piece % count];
    routines_.at(shape.precision)
        .attend(queries.slice(first, rows).part(head, heads), head_of({memory, shape}, head), length,
                out.slice(first, rows).part(head, heads), scratch());
  });
  return out;
}

Tensor CpuStep::attention_scores(const Tensor& queries, const Memory& memory, int head) {
  const Tensor out = make_tensor(arena_, queries.rows, memory.shape.length);
  routines_.at(memory.shape.precision)
      .score(queries.part(head, memory.shape.heads), head_of(memory, head), out, scratch());
  return out;
}

Tensor CpuStep::nearby_attention(const Tensor& queries, const Tensor& keys, const Tensor& values, int heads,
                                 const NearbyOptions& options) {
  const Tensor out = make_tensor(arena_, queries.rows, queries.cols);
  for_each_block(queries.rows, [&](int first, int rows) {
    for (int i = 0; i < heads; ++i) {
      const NearbyHead head = {queries.part(i, heads), keys.part(i, heads), values.part(i, heads), i, &options};
      for (int r = first; r < first + rows; ++r) routines_.attend_nearby(head, r, out.part(i, heads).row(r), scratch());
    }
  });
  return out;
}

}  // namespace headrace::cpu
