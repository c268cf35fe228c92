#include <algorithm>
#include <cmath>

#include "headrace/kernels/cpu/cpu_step.h"

namespace headrace::cpu {
namespace {

PagedHead head_in(std::span<std::byte* const> pages, const PageShape& shape, int layer, int head) {
  return {pages, shape.offset + shape.head_bytes() * (layer * shape.heads + head)};
}

std::span<std::byte* const> pages_in_use(const Run& run) {
  return run.pages.first(ceil_div(run.first_position + run.rows, kPageTokens));
}

std::span<std::byte* const> pages_in_use(const ContextRun& run) {
  return run.context.pages.first(ceil_div(run.context.tokens, kPageTokens));
}

// `run` is an element of `runs`.
template <class AnyRun>
PagedHead head_after(std::span<const AnyRun> runs, const AnyRun& run, const PageShape& shape, int layer, int head) {
  if (head + 1 < shape.heads) return head_in(pages_in_use(run), shape, layer, head + 1);
  return &run == &runs.back() ? PagedHead() : head_in(pages_in_use(*(&run + 1)), shape, layer, 0);
}

PagedQueries queries_of(const Tensor& queries, int head, int heads, int first_position, const AttentionOptions& options,
                        const PagedHead& next = {}) {
  const Tensor own = queries.part(head, heads);
  const Table* bias = options.bias;
  return {.rows = own,
          .scale = options.scaled ? 1 / std::sqrt(static_cast<float>(own.cols)) : 1,
          .bias = bias == nullptr ? nullptr : bias->data + head * bias->cols + bias->cols / 2 - first_position,
          .next = next};
}

}  // namespace

template <class AnyRun, class Body>
void CpuStep::for_each_head(std::span<const AnyRun> runs, int heads, const Body& body) {
  const Arena::Scope scope(arena_);
  const int count = static_cast<int>(runs.size());
  auto* first_rows = arena_.take<int>(count);
  for (int i = 0; i < count; ++i) first_rows[i] = i == 0 ? 0 : first_rows[i - 1] + runs[i - 1].rows;
  // A run's heads lie one after another in its pages, so they stay with one thread if there are runs enough.
  const int together = count > 4 * pool_.idle() ? heads : 1;
  for_each(count * heads / together, [&](int piece) {
    const int run = piece * together / heads;
    for (int i = 0; i < together; ++i) body(runs[run], first_rows[run], piece * together % heads + i);
  });
}

Tensor CpuStep::attention_in_runs(const Tensor& qkv, std::span<const Run> runs, int heads,
                                  const AttentionOptions& options) {
  const Tensor out = make_tensor(arena_, qkv.rows, qkv.cols / 3);
  const PageShape shape = {.layers = 1, .heads = 1, .head_size = out.cols / heads};
  for_each_head(runs, heads, [&](const Run& run, int first_row, int head) {
    const Arena::Scope scope(scratch());
    const size_t count = ceil_div(run.rows, kPageTokens);
    const std::span pages(scratch().take<std::byte*>(count), count);
    for (std::byte*& page : pages) page = scratch().take<std::byte>(shape.bytes());
    const Tensor own = qkv.slice(first_row, run.rows);
    routines_.fp32_pages.store(own.part(1, 3).part(head, heads), own.part(2, 3).part(head, heads), {pages}, 0);
    routines_.fp32_pages.attend(queries_of(own.part(0, 3), head, heads, 0, options), {pages}, run.rows,
                                out.slice(first_row, run.rows).part(head, heads), scratch());
  });
  return out;
}

Tensor CpuStep::causal_attention(const Tensor& qkv, std::span<const Run> runs, const PageShape& shape, int layer,
                                 const AttentionOptions& options) {
  const Tensor out = make_tensor(arena_, qkv.rows, qkv.cols / 3);
  const PageRoutines& routines = routines_.at(shape);
  const int heads = shape.heads;
  for_each_head(runs, heads, [&](const Run& run, int first_row, int head) {
    const PagedHead paged = head_in(run.pages, shape, layer, head);
    const Tensor own = qkv.slice(first_row, run.rows);
    routines.store(own.part(1, 3).part(head, heads), own.part(2, 3).part(head, heads), paged, run.first_position);
    for (int r = 0; r < run.rows; ++r) {
      const int position = run.first_position + r;
      const PagedHead next = r == 0 ? head_after(runs, run, shape, layer, head) : PagedHead();
      routines.attend(queries_of(own.slice(r, 1).part(0, 3), head, heads, position, options, next), paged, position + 1,
                      out.slice(first_row + r, 1).part(head, heads), scratch());
    }
  });
  return out;
}

Tensor CpuStep::rotary_attention(const Tensor& qkv, std::span<const Run> runs, const PageShape& shape, int layer,
                                 const HeadOptions& options) {
  const int size = shape.head_size;
  const int heads = shape.heads;
  const Tensor queries = {qkv.data, qkv.rows, qkv.cols - 2 * heads * size, qkv.stride};
  const Tensor both = {qkv.data + queries.cols, qkv.rows, 2 * heads * size, qkv.stride};
  const PageRoutines& routines = routines_.at(shape);

  for_each_head(runs, heads, [&](const Run& run, int first_row, int head) {
    const Tensor own = both.slice(first_row, run.rows);
    turn_rows(own.part(head, 2 * heads), size, options.key_norm, options.turns.slice(first_row, run.rows));
    routines.store(own.part(head, 2 * heads), own.part(heads + head, 2 * heads), head_in(run.pages, shape, layer, head),
                   run.first_position);
  });
  return attention_to_stored(queries, runs, shape, layer, options);
}

Tensor CpuStep::attention_to_stored(const Tensor& queries, std::span<const Run> runs, const PageShape& shape, int layer,
                                    const HeadOptions& options) {
  const int size = shape.head_size;
  const int heads = shape.heads;
  const float gain = 1 / std::sqrt(static_cast<float>(size));
  const Tensor out = make_tensor(arena_, queries.rows, queries.cols);

  // A prompt is cut into stretches of whole tiles, since there may be fewer heads than threads.
  constexpr int kStretchRows = 12;
  const Arena::Scope scope(arena_);
  Run* stretches = arena_.take<Run>(queries.rows / kStretchRows + runs.size());
  size_t count = 0;
  for (const Run& run : runs) {
    for (int r = 0; r < run.rows; r += kStretchRows) {
      stretches[count++] = {std::min(kStretchRows, run.rows - r), run.first_position + r, run.pages};
    }
  }
  for_each_head(std::span<const Run>(stretches, count), heads, [&](const Run& run, int first_row, int head) {
    const Tensor own = queries.slice(first_row, run.rows).part(head, heads);
    turn_rows(own, size, options.query_norm, options.turns.slice(first_row, run.rows));
    routines_.at(shape).attend_causally({own, own.cols / size, run.first_position, gain, options.window},
                                        head_in(run.pages, shape, layer, head),
                                        out.slice(first_row, run.rows).part(head, heads), scratch());
  });
  return out;
}

void CpuStep::store_in_pages(const Tensor& both, std::span<const Run> runs, const PageShape& shape, int layer) {
  for_each_head(runs, shape.heads, [&](const Run& run, int first_row, int head) {
    const Tensor own = both.slice(first_row, run.rows);
    routines_.at(shape).store(own.part(0, 2).part(head, shape.heads), own.part(1, 2).part(head, shape.heads),
                              head_in(run.pages, shape, layer, head), run.first_position);
  });
}

Tensor CpuStep::attention_to_pages(const Tensor& queries, std::span<const ContextRun> runs, const PageShape& shape,
                                   int layer, const AttentionOptions& options) {
  const Tensor out = make_tensor(arena_, queries.rows, queries.cols);
  for_each_head(runs, shape.heads, [&](const ContextRun& run, int first_row, int head) {
    const PagedHead next = head_after(runs, run, shape, layer, head);
    routines_.at(shape).attend(queries_of(queries.slice(first_row, run.rows), head, shape.heads, 0, options, next),
                               head_in(run.context.pages, shape, layer, head), run.context.tokens,
                               out.slice(first_row, run.rows).part(head, shape.heads), scratch());
  });
  return out;
}

Tensor CpuStep::gated_delta(const Tensor& x, const Tensor& controls, std::span<const Run> runs,
                            const DeltaLayer& layer) {
  const DeltaShape& shape = layer.shape;
  const Tensor out = make_tensor(arena_, x.rows, shape.value_heads * shape.value_size);
  for_each_head(runs, shape.key_heads, [&](const Run& run, int first_row, int head) {
    const size_t offset = layer.offset + sizeof(float) * shape.head_floats() * head;
    routines_.gated_delta(
        {.x = x.slice(first_row, run.rows),
         .controls = controls.slice(first_row, run.rows),
         .head = head,
         .old_state = run.old_state == nullptr ? nullptr : reinterpret_cast<const float*>(run.old_state + offset),
         .new_state = run.new_state == nullptr ? nullptr : reinterpret_cast<float*>(run.new_state + offset)},
        layer, out.slice(first_row, run.rows), scratch());
  });
  return out;
}

}  // namespace headrace::cpu
