#pragma once

#include <utility>
#include <vector>

#include "headrace/models/decoder/network.h"
#include "headrace/models/decoder/rope.h"

namespace headrace::decoder {

// What a layer is given beside its rows.
struct LayerCall {
  const Batch& batch;
  const PageShape& page;
  Tensor turns;
};

// A Layer has add_to(step, call, x), which adds its result to the rows.
template <class Layer>
struct LayerStack {
  Linear embedding;
  Rope rope;
  std::vector<Layer> layers;
  Norm last_norm;
  Linear output;
  Needs needs;
};

// A decoder in which every row passes every layer.
template <class Layer>
class StackNetwork final : public DecoderNetwork {
 public:
  StackNetwork(LayerStack<Layer> stack, Senses senses) : DecoderNetwork(std::move(senses)), stack_(std::move(stack)) {}

  [[nodiscard]] Needs needs() const override { return stack_.needs; }
  [[nodiscard]] const Linear& output() const override { return stack_.output; }

  void decode(Step& step, const Batch& batch, std::span<LogitSummary> summaries) const override {
    const auto scope = step.scope();
    const Tensor x = step.embed(stack_.embedding, batch.tokens, 1);
    const std::vector<Tensor> deep = insert_media(step, batch, x);
    const LayerCall call = {batch, stack_.needs.page, stack_.rope.turns(step, batch)};
    for (int i = 0; const Layer& layer : stack_.layers) {
      const auto layer_scope = step.scope();
      layer.add_to(step, call, x);
      add_deep_media(step, batch, deep, i++, x);
    }
    step.summarise_logits(batch.output_or(stack_.output), &stack_.last_norm, x, batch.queries, summaries);
  }

 private:
  LayerStack<Layer> stack_;
};

}  // namespace headrace::decoder
