#include <algorithm>

#include "headrace/kernels/cpu/cpu_step.h"

namespace headrace::cpu {

Operand CpuStep::make_operand(Arena& arena, const Linear& layer, int rows) const {
  const ptrdiff_t stride = routines_.at(layer.precision).words(layer.inputs) + 16;
  return {arena.take<Word>(round_up(rows, kOperandRowMultiple) * stride), arena.take<float>(rows), rows, stride,
          layer.input_bounds};
}

void CpuStep::for_each_block(int rows, FunctionRef<void(int, int)> body, Blocks blocks) {
  // Each block reads all the weights, so a thread that is alone makes the fewest. Otherwise there are a few for each
  // thread, so that they finish together.
  constexpr int kFewestRows = 24;
  const int idle = pool_.idle();
  const int count = idle == 0 ? ceil_div(rows, blocks.most) : 4 * (idle + 1);
  const int wanted = std::max(ceil_div(rows, std::max(count, 1)), kFewestRows);
  const int size = std::min(round_up(wanted, blocks.multiple), blocks.most);
  for_each(ceil_div(rows, size), [&](int block) { body(block * size, std::min(size, rows - block * size)); });
}

void CpuStep::apply_to_block(const Linear& layer, const Tensor& x, int first_row, const LinearOptions& options,
                             Output how, const Tensor& out) const {
  const ProductRoutines& routines = routines_.at(layer.precision);
  const Arena::Scope scope(scratch());
  const Operand operand = make_operand(scratch(), layer, out.rows);
  routines.prepare(x, first_row, options, operand, scratch());
  routines.multiply(operand, layer, 0, how, out);
}

void CpuStep::apply(const Linear& layer, const Tensor& x, const LinearOptions& options, Output how, const Tensor& out) {
  const ProductRoutines& routines = routines_.at(layer.precision);
  if (out.rows > routines.blocks.most) {
    for_each_block(
        out.rows, [&](int first, int rows) { apply_to_block(layer, x, first, options, how, out.slice(first, rows)); },
        routines.blocks);
    return;
  }
  // With few rows the time goes into reading the weights, so each thread reads only a part of them.
  const Arena::Scope scope(arena_);
  const Operand operand = make_operand(arena_, layer, out.rows);
  routines.prepare(x, 0, options, operand, scratch());
  const int width = round_up(ceil_div(out.cols, 2 * (pool_.idle() + 1)), kPackOutputs);
  for_each(ceil_div(out.cols, width), [&](int part) {
    const int first = part * width;
    routines.multiply(operand, layer, first, how,
                      {out.data + first, out.rows, std::min(width, out.cols - first), out.stride});
  });
}

Tensor CpuStep::linear(const Linear& layer, const Tensor& x, const LinearOptions& options) {
  const Tensor out = make_tensor(arena_, ceil_div(x.rows, options.stride), layer.outputs);
  apply(layer, x, options, {options.activation}, out);
  return out;
}

void CpuStep::linear_add(const Linear& layer, const Tensor& x, const Tensor& sum, const LinearOptions& options) {
  if (options.post_norm == nullptr) {
    apply(layer, x, options, {.activation = options.activation, .add = true}, sum);
    return;
  }
  const Arena::Scope scope(arena_);
  const Tensor y = linear(layer, x, options);
  for_each_block(y.rows, [&](int first, int rows) {
    add_normalised(*options.post_norm, y.slice(first, rows), sum.slice(first, rows));
  });
}

void CpuStep::feed_forward(const Linear& up, const Linear& down, const Tensor& x, const LinearOptions& options) {
  const LinearOptions rising = {.norm = options.norm};
  const LinearOptions falling = {.gate = options.gate, .post_norm = options.post_norm};
  const Output inner = {.activation = options.activation, .coarse = is_quantised(down.precision)};
  const Blocks blocks = routines_.at(up.precision).blocks;
  if (x.rows <= blocks.most) {
    const Arena::Scope scope(arena_);
    const Tensor hidden = make_tensor(arena_, x.rows, up.outputs);
    apply(up, x, rising, inner, hidden);
    linear_add(down, hidden, x, falling);
    return;
  }
  // A block goes through both layers at once, so the wide tensor between them never leaves the cache.
  for_each_block(
      x.rows,
      [&](int first, int rows) {
        const Arena::Scope scope(scratch());
        const Tensor hidden = make_tensor(scratch(), rows, up.outputs);
        apply_to_block(up, x, first, rising, inner, hidden);
        const bool direct = options.post_norm == nullptr;
        const Tensor y = direct ? x.slice(first, rows) : make_tensor(scratch(), rows, down.outputs);
        apply_to_block(down, hidden, 0, falling, {.add = direct}, y);
        if (!direct) add_normalised(*options.post_norm, y, x.slice(first, rows));
      },
      blocks);
}

}  // namespace headrace::cpu
