#pragma once

#include "headrace/base/system.h"
#include "headrace/base/thread_pool.h"
#include "headrace/kernels/cpu/routines.h"
#include "headrace/kernels/step.h"

namespace headrace::cpu {

// Cuts each operation into pieces for the routines, and shares them with idle threads.
class CpuStep final : public Step {
 public:
  CpuStep(const Routines& routines, ThreadPool& pool, int lane) : routines_(routines), pool_(pool), lane_(lane) {}

  [[nodiscard]] Arena::Scope scope() override { return Arena::Scope(arena_); }

  Tensor zeros(int rows, int cols) override;
  Tensor upload(std::span<const float> values, int cols) override;
  std::vector<float> download(const Tensor& x) override;
  void copy(const std::byte* from, std::byte* to, size_t bytes) override;
  void copy_rows(const Tensor& from, const Tensor& to) override;
  Tensor join_rows(const Tensor& x, int count) override;
  Tensor gather_rows(const Tensor& x, std::span<const int> rows, int count) override;
  Tensor embed(const Linear& table, std::span<const int> tokens, float gain) override;
  void add_positions(const Table& table, std::span<const Run> runs, const Tensor& x) override;
  void add_rows(const Table& table, std::span<const WeightedRow> rows, const Tensor& x) override;
  void add(const Tensor& x, const Tensor& sum) override;
  void multiply(const Tensor& x, const Tensor& product) override;
  void scale(float factor, const Tensor& x) override;
  void activate(Activation activation, const Tensor& x) override;
  void normalise(const Norm& norm, const Tensor& x) override;
  void turn_heads(const Tensor& x, int head_size, const std::optional<Norm>& norm, const Tensor& turns) override;
  Tensor convolve_columns(const Tensor& x, const Table& filters) override;

  // cpu_linear.cc
  Tensor linear(const Linear& layer, const Tensor& x, const LinearOptions& options) override;
  void linear_add(const Linear& layer, const Tensor& x, const Tensor& sum, const LinearOptions& options) override;
  void feed_forward(const Linear& up, const Linear& down, const Tensor& x, const LinearOptions& options) override;

  // cpu_logits.cc
  void summarise_logits(const Linear& output, const Norm* norm, const Tensor& x, std::span<const LogitQuery> queries,
                        std::span<LogitSummary> summaries) override;

  // cpu_attention.cc
  Tensor attention(const Tensor& qkv, int heads, Precision precision) override;
  Tensor attention(const Tensor& queries, const Tensor& keys, const Tensor& values, int heads,
                   Precision precision) override;
  void remember(const Tensor& keys, const Tensor& values, const Memory& memory) override;
  Tensor cross_attention(const Tensor& queries, std::span<const ContextRun> runs, const MemoryShape& shape,
                         size_t offset) override;
  Tensor attention_scores(const Tensor& queries, const Memory& memory, int head) override;
  Tensor nearby_attention(const Tensor& queries, const Tensor& keys, const Tensor& values, int heads,
                          const NearbyOptions& options) override;

  // cpu_pages.cc
  Tensor attention_in_runs(const Tensor& qkv, std::span<const Run> runs, int heads,
                           const AttentionOptions& options) override;
  Tensor causal_attention(const Tensor& qkv, std::span<const Run> runs, const PageShape& shape, int layer,
                          const AttentionOptions& options) override;
  Tensor rotary_attention(const Tensor& qkv, std::span<const Run> runs, const PageShape& shape, int layer,
                          const HeadOptions& options) override;
  Tensor attention_to_stored(const Tensor& queries, std::span<const Run> runs, const PageShape& shape, int layer,
                             const HeadOptions& options) override;
  void store_in_pages(const Tensor& both, std::span<const Run> runs, const PageShape& shape, int layer) override;
  Tensor attention_to_pages(const Tensor& queries, std::span<const ContextRun> runs, const PageShape& shape, int layer,
                            const AttentionOptions& options) override;
  Tensor gated_delta(const Tensor& x, const Tensor& controls, std::span<const Run> runs,
                     const DeltaLayer& layer) override;

 private:
  // Rows have room for whole panels, so no kernel needs a masked store.
  static Tensor make_tensor(Arena& arena, int rows, int cols);
  Operand make_operand(Arena& arena, const Linear& layer, int rows) const;

  void for_each(int count, FunctionRef<void(int)> body) { pool_.parallel_for(lane_, count, body); }
  // Calls `body` with the first row and the row count of each block.
  void for_each_block(int rows, FunctionRef<void(int, int)> body, Blocks blocks = {});
  // Calls `body` with each run, its first row and each head.
  template <class AnyRun, class Body>
  void for_each_head(std::span<const AnyRun> runs, int heads, const Body& body);
  void apply(const Linear& layer, const Tensor& x, const LinearOptions& options, Output how, const Tensor& out);
  // The same for one block of output rows, in the calling thread.
  void apply_to_block(const Linear& layer, const Tensor& x, int first_row, const LinearOptions& options, Output how,
                      const Tensor& out) const;
  // sum += norm(x), in the calling thread. `x` is overwritten.
  void add_normalised(const Norm& norm, const Tensor& x, const Tensor& sum) const;
  // turn_heads in the calling thread.
  void turn_rows(const Tensor& x, int head_size, const std::optional<Norm>& norm, const Tensor& turns) const;
  // summarise_logits for queries about so many different rows.
  void summarise_group(const Linear& output, const Norm* norm, const Tensor& x, int rows,
                       std::span<const LogitQuery> queries, std::span<LogitSummary> summaries);
  void remember_heads(const HeadRoutines& routines, const Tensor& keys, const Tensor& values, const Memory& memory);
  // `next` are the keys and values that will be packed after this.
  void attend_heads(const HeadRoutines& routines, const Tensor& queries, std::span<const ContextRun> runs,
                    const MemoryShape& shape, size_t offset, const Tensor& out, const std::array<Tensor, 2>& next = {});

  Routines routines_;
  ThreadPool& pool_;
  int lane_;
  Arena arena_{allocate_pages};
};

}  // namespace headrace::cpu
