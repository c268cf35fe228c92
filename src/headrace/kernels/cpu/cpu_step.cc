#include "headrace/kernels/cpu/cpu_step.h"

#include <algorithm>
#include <cstring>
#include <functional>

namespace headrace::cpu {

Arena& scratch() {
  thread_local Arena arena(allocate_pages);
  return arena;
}

Tensor CpuStep::make_tensor(Arena& arena, int rows, int cols) {
  // One cache line more, or the rows of a column would all compete for a few cache sets.
  const ptrdiff_t stride = round_up(cols, kPackOutputs) + 16;
  return {arena.take<float>(rows * stride), rows, cols, stride};
}

Tensor CpuStep::zeros(int rows, int cols) {
  const Tensor x = make_tensor(arena_, rows, cols);
  std::fill_n(x.data, rows * x.stride, 0.0F);
  return x;
}

Tensor CpuStep::upload(std::span<const float> values, int cols) {
  const Tensor x = make_tensor(arena_, static_cast<int>(values.size() / cols), cols);
  for (int r = 0; r < x.rows; ++r) std::copy_n(values.begin() + ptrdiff_t{r} * cols, cols, x.row(r));
  return x;
}

std::vector<float> CpuStep::download(const Tensor& x) {
  std::vector<float> values;
  values.reserve(static_cast<size_t>(x.rows) * x.cols);
  for (int r = 0; r < x.rows; ++r) values.insert(values.end(), x.row(r), x.row(r) + x.cols);
  return values;
}

void CpuStep::copy(const std::byte* from, std::byte* to, size_t bytes) { std::memcpy(to, from, bytes); }

void CpuStep::copy_rows(const Tensor& from, const Tensor& to) {
  for (int r = 0; r < from.rows; ++r) std::copy_n(from.row(r), from.cols, to.row(r));
}

Tensor CpuStep::join_rows(const Tensor& x, int count) {
  const Tensor out = make_tensor(arena_, x.rows / count, x.cols * count);
  for (int r = 0; r < x.rows; ++r) std::copy_n(x.row(r), x.cols, out.row(r / count) + r % count * x.cols);
  return out;
}

Tensor CpuStep::gather_rows(const Tensor& x, std::span<const int> rows, int count) {
  const Tensor out = make_tensor(arena_, static_cast<int>(rows.size()) / count, x.cols * count);
  for_each_block(out.rows, [&](int first, int block_rows) {
    for (int at = first * count; at < (first + block_rows) * count; ++at) {
      float* to = out.row(at / count) + at % count * x.cols;
      if (rows[at] < 0) {
        std::fill_n(to, x.cols, 0.0F);
      } else {
        std::copy_n(x.row(rows[at]), x.cols, to);
      }
    }
  });
  return out;
}

Tensor CpuStep::embed(const Linear& table, std::span<const int> tokens, float gain) {
  const Tensor x = make_tensor(arena_, static_cast<int>(tokens.size()), table.inputs);
  for (int r = 0; r < x.rows; ++r) routines_.at(table.precision).unpack(table, tokens[r], gain, x.row(r));
  return x;
}

void CpuStep::add_positions(const Table& table, std::span<const Run> runs, const Tensor& x) {
  int r = 0;
  for (const Run& run : runs) {
    for (ptrdiff_t position = run.first_position; position < run.first_position + run.rows; ++position, ++r) {
      std::transform(x.row(r), x.row(r) + x.cols, table.data + position * table.cols, x.row(r), std::plus());
    }
  }
}

void CpuStep::add_rows(const Table& table, std::span<const WeightedRow> rows, const Tensor& x) {
  const size_t each = rows.size() / x.rows;
  for (int r = 0; r < x.rows; ++r) {
    for (const WeightedRow& part : rows.subspan(r * each, each)) {
      std::transform(x.row(r), x.row(r) + x.cols, table.data + ptrdiff_t{part.row} * table.cols, x.row(r),
                     [weight = part.weight](float sum, float value) { return sum + weight * value; });
    }
  }
}

void CpuStep::add(const Tensor& x, const Tensor& sum) {
  for (int r = 0; r < x.rows; ++r) std::transform(x.row(r), x.row(r) + x.cols, sum.row(r), sum.row(r), std::plus());
}

void CpuStep::multiply(const Tensor& x, const Tensor& product) {
  for (int r = 0; r < x.rows; ++r) {
    std::transform(x.row(r), x.row(r) + x.cols, product.row(r), product.row(r), std::multiplies());
  }
}

void CpuStep::scale(float factor, const Tensor& x) {
  for (int r = 0; r < x.rows; ++r) {
    for (float& value : std::span(x.row(r), x.cols)) value *= factor;
  }
}

void CpuStep::activate(Activation activation, const Tensor& x) {
  for_each_block(x.rows, [&](int first, int rows) {
    for (int r = first; r < first + rows; ++r) routines_.activate(activation, x.row(r), x.cols);
  });
}

Tensor CpuStep::convolve_columns(const Tensor& x, const Table& filters) {
  const Tensor out = make_tensor(arena_, x.rows, x.cols);
  for_each_block(x.rows, [&](int first, int rows) {
    for (int r = first; r < first + rows; ++r) routines_.convolve(x, r, filters, out.row(r));
  });
  return out;
}

void CpuStep::add_normalised(const Norm& norm, const Tensor& x, const Tensor& sum) const {
  for (int r = 0; r < x.rows; ++r) {
    routines_.normalise(x.row(r), x.cols, norm, x.row(r));
    std::transform(x.row(r), x.row(r) + x.cols, sum.row(r), sum.row(r), std::plus());
  }
}

void CpuStep::normalise(const Norm& norm, const Tensor& x) {
  for_each_block(x.rows, [&](int first, int rows) {
    for (int r = first; r < first + rows; ++r) routines_.normalise(x.row(r), x.cols, norm, x.row(r));
  });
}

void CpuStep::turn_rows(const Tensor& x, int head_size, const std::optional<Norm>& norm, const Tensor& turns) const {
  for (int r = 0; r < x.rows; ++r) {
    for (float* head = x.row(r); head < x.row(r) + x.cols; head += head_size) {
      if (norm) routines_.normalise(head, head_size, *norm, head);
      routines_.rotate_head(head, turns.cols, turns.row(r));
    }
  }
}

void CpuStep::turn_heads(const Tensor& x, int head_size, const std::optional<Norm>& norm, const Tensor& turns) {
  for_each_block(
      x.rows, [&](int first, int rows) { turn_rows(x.slice(first, rows), head_size, norm, turns.slice(first, rows)); });
}

}  // namespace headrace::cpu
