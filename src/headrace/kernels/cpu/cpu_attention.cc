#include <algorithm>

#include "headrace/kernels/cpu/cpu_step.h"

namespace headrace::cpu {

void CpuStep::remember_heads(const HeadRoutines& routines, const Tensor& keys, const Tensor& values,
                             const Memory& memory) {
  const int heads = memory.shape.heads;
  for_each(heads, [&](int head) {
    routines.remember(keys.part(head, heads), values.part(head, heads),
                      memory.data + routines.bytes(memory.shape) * head, scratch());
  });
}

void CpuStep::attend_heads(const HeadRoutines& routines, const Tensor& queries, std::span<const ContextRun> runs,
                           const MemoryShape& shape, size_t offset, const Tensor& out,
                           const std::array<Tensor, 2>& next) {
  const Arena::Scope scope(arena_);
  struct Piece {
    const std::byte* memory;
    int length;
    int head;
    int first_row;
    int rows;
  };
  const int heads = shape.heads;
  const int most = routines.query_rows;
  const size_t head_bytes = routines.bytes(shape);
  auto* pieces = arena_.take<Piece>((queries.rows / most + runs.size()) * heads);
  int count = 0;
  int first_row = 0;
  // In the order of memory, so that a head's keys and values stay in L2 for all of its pieces.
  for (const ContextRun& run : runs) {
    const int length = run.context.remembered > 0 ? run.context.remembered : shape.length;
    for (int head = 0; head < heads; ++head) {
      const std::byte* memory = run.context.memories + offset + head_bytes * head;
      for (int r = 0; r < run.rows; r += most) {
        pieces[count++] = {memory, length, head, first_row + r, std::min(most, run.rows - r)};
      }
    }
    first_row += run.rows;
  }
  for_each(count, [&](int piece) {
    const auto& [memory, length, head, first, rows] = pieces[piece];
    const auto part = [&](const Tensor& x, int from) {
      return x.slice(std::min(from, x.rows), std::clamp(x.rows - from, 0, rows)).part(head, heads);
    };
    const std::array ahead = {part(out, first), part(next[0], first), part(next[1], first),
                              part(queries, first + rows)};
    routines.attend(part(queries, first), memory, length, part(out, first), ahead, scratch());
  });
}

void CpuStep::remember(const Tensor& keys, const Tensor& values, const Memory& memory) {
  remember_heads(routines_.at(memory.shape.precision).kept, keys, values, memory);
}

Tensor CpuStep::attention(const Tensor& qkv, int heads, Precision precision) {
  return attention(qkv.part(0, 3), qkv.part(1, 3), qkv.part(2, 3), heads, precision);
}

Tensor CpuStep::attention(const Tensor& queries, const Tensor& keys, const Tensor& values, int heads,
                          Precision precision) {
  const HeadRoutines& routines = routines_.at(precision).passing;
  const Tensor out = make_tensor(arena_, queries.rows, queries.cols);
  const int size = keys.cols / heads;
  // A head for each thread at a time, which is then still in its cache.
  for (int first = 0; first < heads;) {
    const Arena::Scope scope(arena_);
    const MemoryShape shape = {keys.rows, std::min(heads - first, pool_.idle() + 1), size, precision};
    const auto own = [&](const Tensor& x) { return x.columns(first * size, shape.heads * size); };
    const Memory memory = {arena_.take<std::byte>(routines.bytes(shape) * shape.heads), shape};
    remember_heads(routines, own(keys), own(values), memory);
    const ContextRun run = {queries.rows, {.memories = memory.data}};
    const auto next = [&](const Tensor& x) {
      return shape.heads == 1 && first + 1 < heads ? x.part(first + 1, heads) : Tensor();
    };
    attend_heads(routines, own(queries), {&run, 1}, shape, 0, own(out), {next(keys), next(values)});
    first += shape.heads;
  }
  return out;
}

Tensor CpuStep::cross_attention(const Tensor& queries, std::span<const ContextRun> runs, const MemoryShape& shape,
                                size_t offset) {
  const Tensor out = make_tensor(arena_, queries.rows, queries.cols);
  attend_heads(routines_.at(shape.precision).kept, queries, runs, shape, offset, out);
  return out;
}

Tensor CpuStep::attention_scores(const Tensor& queries, const Memory& memory, int head) {
  const Tensor out = make_tensor(arena_, queries.rows, memory.shape.length);
  const ProductRoutines& routines = routines_.at(memory.shape.precision);
  routines.score(queries.part(head, memory.shape.heads), memory.data + routines.kept.bytes(memory.shape) * head, out,
                 scratch());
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
