#pragma once

#include "headrace/models/translation/layers.h"

namespace headrace::translation {

class TextNetwork final : public Network {
 public:
  // The limits are within `layers.positions`.
  TextNetwork(Layers layers, int most_input_tokens, int most_positions);

  [[nodiscard]] Needs needs() const override { return needs_; }
  [[nodiscard]] const Linear& output() const override { return layers_.output; }
  [[nodiscard]] int vocabulary() const { return layers_.output.outputs; }

  void encode(Step& step, std::span<const Encoding> inputs) const override;
  void decode(Step& step, const Batch& batch, std::span<LogitSummary> summaries) const override;

 private:
  Tensor embed(Step& step, const Stack& stack, std::span<const int> tokens, std::span<const Run> runs) const;
  Tensor enter(Step& step, const Branch& branch, const Tensor& x) const;
  void leave(Step& step, const Branch& branch, const Tensor& attended, const Tensor& x) const;
  void feed_forward(Step& step, const Branch& mlp, const Tensor& x) const;
  [[nodiscard]] AttentionOptions self_attention(const Stack& stack) const;

  Layers layers_;
  Needs needs_;
};

}  // namespace headrace::translation
