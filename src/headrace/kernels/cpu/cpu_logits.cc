#include <algorithm>
#include <memory>
#include <numeric>
#include <utility>

#include "headrace/kernels/cpu/cpu_step.h"

namespace headrace::cpu {
namespace {

// Logits are made and reduced in stretches of this many tokens. It is fixed, since it orders the sum of exponentials.
constexpr int kStretchTokens = 2048;
// Rows are taken this many at a time, which bounds the scratch memory.
constexpr int kGroupRows = 2 * kBlockRows;

// The share of one query that lies in one stretch.
struct Part {
  int query;
  int row;  // of the operand
  LogitSummary summary;
};

// Such a sample cannot be drawn until the whole row is known.
bool needs_whole_row(const LogitQuery& query) {
  return query.temperature > 0 && query.candidates > 0 && (query.top_k > 0 || query.top_p < 1);
}

// The parts of all queries, by stretch and then by query.
class Parts {
 public:
  Parts(std::span<const LogitQuery> queries, const int* rows, int tokens, Arena& arena)
      : stretches_(ceil_div(tokens, kStretchTokens)), starts_(arena.take<int>(stretches_ + 1)) {
    const auto for_each_part = [&](const auto& body) {
      for (int q = static_cast<int>(queries.size()) - 1; q >= 0; --q) {
        const int end = std::min(queries[q].end, tokens);
        if (queries[q].begin >= end) continue;
        for (int stretch = queries[q].begin / kStretchTokens; stretch * kStretchTokens < end; ++stretch) {
          body(q, stretch);
        }
      }
    };
    // A counting sort, which fills each stretch from its end.
    std::fill_n(starts_, stretches_ + 1, 0);
    for_each_part([&](int, int stretch) { ++starts_[stretch]; });
    std::partial_sum(starts_, starts_ + stretches_ + 1, starts_);
    parts_ = arena.take<Part>(starts_[stretches_]);
    for_each_part([&](int q, int stretch) { std::construct_at(parts_ + --starts_[stretch], Part{q, rows[q], {}}); });
  }

  [[nodiscard]] int stretches() const { return stretches_; }
  [[nodiscard]] std::span<Part> of(int stretch) const {
    return {parts_ + starts_[stretch], parts_ + starts_[stretch + 1]};
  }

 private:
  int stretches_;
  int* starts_;
  Part* parts_;
};

// Copies the rows of the first parts to `block`, as many as it has room for, and returns those parts.
std::span<Part> take_rows(std::span<Part> parts, const Operand& from, Operand& block) {
  const int room = std::exchange(block.rows, 0);
  for (size_t i = 0; i < parts.size(); ++i) {
    if (i > 0 && parts[i].row == parts[i - 1].row) continue;
    if (block.rows == room) return parts.first(i);
    std::copy_n(from.words + parts[i].row * from.stride, from.stride, block.words + block.rows * block.stride);
    block.scales[block.rows++] = from.scales[parts[i].row];
  }
  return parts;
}

}  // namespace

void CpuStep::summarise_logits(const Linear& output, const Norm* norm, const Tensor& x,
                               std::span<const LogitQuery> queries, std::span<LogitSummary> summaries) {
  size_t first = 0;
  int rows = 0;
  for (size_t next = 1; next <= queries.size(); ++next) {
    const bool last = next == queries.size();
    if (!last && queries[next].row == queries[next - 1].row) continue;
    if (++rows < kGroupRows && !last) continue;
    summarise_group(output, norm, x, rows, queries.subspan(first, next - first), summaries.subspan(first));
    first = next;
    rows = 0;
  }
}

void CpuStep::summarise_group(const Linear& output, const Norm* norm, const Tensor& x, int rows,
                              std::span<const LogitQuery> queries, std::span<LogitSummary> summaries) {
  const ProductRoutines& routines = routines_.at(output.precision);
  const Arena::Scope scope(arena_);
  const Operand operand = make_operand(arena_, output, rows);
  auto* operand_rows = arena_.take<int>(queries.size());
  auto* kept = arena_.take<float*>(rows);  // for each row, null or its logits
  auto* waiting = arena_.take<int>(queries.size());
  int waiting_count = 0;
  for (int q = 0, row = -1; q < std::ssize(queries); ++q) {
    if (q == 0 || queries[q].row != queries[q - 1].row) {
      routines.prepare(x, queries[q].row, {.norm = norm}, operand.slice(++row, 1), scratch());
      kept[row] = nullptr;
    }
    operand_rows[q] = row;
    summaries[q] = {};
    if (!needs_whole_row(queries[q])) continue;
    waiting[waiting_count++] = q;
    if (kept[row] == nullptr) kept[row] = arena_.take<float>(output.outputs);
  }

  const Parts parts(queries, operand_rows, output.outputs, arena_);
  for_each(parts.stretches(), [&](int stretch) {
    for (std::span<Part> left = parts.of(stretch); !left.empty();) {
      const Arena::Scope block_scope(scratch());
      Operand block = make_operand(scratch(), output, routines.blocks.most);
      const std::span<Part> taken = take_rows(left, operand, block);
      left = left.subspan(taken.size());

      int begin = output.outputs;
      int end = 0;
      for (const Part& part : taken) {
        begin = std::min(begin, queries[part.query].begin / kPackOutputs * kPackOutputs);
        end = std::max(end, queries[part.query].end);
      }
      begin = std::max(begin, stretch * kStretchTokens);
      end = std::min({end, (stretch + 1) * kStretchTokens, output.outputs});
      const Tensor logits = make_tensor(scratch(), block.rows, end - begin);
      routines.multiply(block, output, begin, {}, logits);

      for (int i = 0, r = 0; i < std::ssize(taken); ++i) {
        if (i > 0 && taken[i].row != taken[i - 1].row) ++r;
        LogitQuery query = queries[taken[i].query];
        if (needs_whole_row(query)) {
          std::copy_n(logits.row(r), logits.cols, kept[taken[i].row] + begin);
          query.candidates = 0;
        }
        routines_.summarise(std::span(logits.row(r), logits.cols), begin, query, taken[i].summary, scratch());
      }
    }
  });

  for (int stretch = 0; stretch < parts.stretches(); ++stretch) {
    for (const Part& part : parts.of(stretch))
      summaries[part.query].merge(part.summary, queries[part.query].candidates);
  }
  if (waiting_count == 0) return;
  for_each(waiting_count, [&](int i) {
    const int q = waiting[i];
    if (summaries[q].max == kImpossible) return;
    routines_.sample(std::span(kept[operand_rows[q]], output.outputs), queries[q], summaries[q], scratch());
  });
}

}  // namespace headrace::cpu
