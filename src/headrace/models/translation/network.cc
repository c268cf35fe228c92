#include "headrace/models/translation/network.h"

#include <utility>

namespace headrace::translation {
namespace {

template <class T>
const T* or_null(const std::optional<T>& value) {
  return value ? &*value : nullptr;
}

}  // namespace

TextNetwork::TextNetwork(Layers layers, int most_input_tokens, int most_positions) : layers_(std::move(layers)) {
  const Stack& decoder = layers_.decoder;
  const Linear& queries = decoder.layers.front().cross.in;
  needs_ = {.most_input_tokens = most_input_tokens,
            .most_positions = most_positions,
            .page = {.layers = static_cast<int>(decoder.layers.size()),
                     .heads = decoder.heads,
                     .head_size = queries.outputs / decoder.heads,
                     .precision = is_quantised(queries.precision) ? Precision::int8 : queries.precision},
            .rows_per_step = 60};
}

Tensor TextNetwork::embed(Step& step, const Stack& stack, std::span<const int> tokens,
                          std::span<const Run> runs) const {
  const Tensor x = step.embed(stack.embedding, tokens, layers_.embedding_gain);
  if (stack.positions) step.add_positions(*stack.positions, runs, x);
  if (stack.first_norm) step.normalise(*stack.first_norm, x);
  return x;
}

Tensor TextNetwork::enter(Step& step, const Branch& branch, const Tensor& x) const {
  return step.linear(branch.in, x, {.norm = layers_.norm_first ? &branch.norm : nullptr});
}

void TextNetwork::leave(Step& step, const Branch& branch, const Tensor& attended, const Tensor& x) const {
  step.linear_add(branch.out, attended, x, {});
  if (!layers_.norm_first) step.normalise(branch.norm, x);
}

void TextNetwork::feed_forward(Step& step, const Branch& mlp, const Tensor& x) const {
  LinearOptions options = {.norm = layers_.norm_first ? &mlp.norm : nullptr};
  (layers_.gated ? options.gate : options.activation) = layers_.activation;
  step.feed_forward(mlp.in, mlp.out, x, options);
  if (!layers_.norm_first) step.normalise(mlp.norm, x);
}

AttentionOptions TextNetwork::self_attention(const Stack& stack) const {
  return {.scaled = layers_.scaled_attention, .bias = or_null(stack.relative_bias)};
}

void TextNetwork::encode(Step& step, std::span<const Encoding> inputs) const {
  std::vector<int> tokens;
  std::vector<Run> runs;
  for (const auto& [input, context] : inputs) {
    tokens.insert(tokens.end(), input->tokens.begin(), input->tokens.end());
    runs.push_back({.rows = context.tokens, .pages = context.pages});
  }

  const auto scope = step.scope();
  const Stack& stack = layers_.encoder;
  const Tensor x = embed(step, stack, tokens, runs);
  for (const Layer& layer : stack.layers) {
    const auto layer_scope = step.scope();
    const Tensor qkv = enter(step, layer.attention, x);
    leave(step, layer.attention, step.attention_in_runs(qkv, runs, stack.heads, self_attention(stack)), x);
    feed_forward(step, layer.mlp, x);
  }
  if (stack.last_norm) step.normalise(*stack.last_norm, x);

  for (int i = 0; i < needs_.page.layers; ++i) {
    const auto layer_scope = step.scope();
    step.store_in_pages(step.linear(layers_.decoder.layers[i].cross_keys_and_values, x, {}), runs, needs_.page, i);
  }
}

void TextNetwork::decode(Step& step, const Batch& batch, std::span<LogitSummary> summaries) const {
  const auto scope = step.scope();
  const Stack& stack = layers_.decoder;
  const AttentionOptions cross = {.scaled = layers_.scaled_attention};
  const Tensor x = embed(step, stack, batch.tokens, batch.runs);
  for (int i = 0; i < needs_.page.layers; ++i) {
    const Layer& layer = stack.layers[i];
    const auto layer_scope = step.scope();
    const Tensor qkv = enter(step, layer.attention, x);
    leave(step, layer.attention, step.causal_attention(qkv, batch.runs, needs_.page, i, self_attention(stack)), x);
    const Tensor queries = enter(step, layer.cross, x);
    leave(step, layer.cross, step.attention_to_pages(queries, batch.contexts, needs_.page, i, cross), x);
    feed_forward(step, layer.mlp, x);
  }
  step.summarise_logits(batch.output_or(layers_.output), or_null(stack.last_norm), x, batch.queries, summaries);
}

}  // namespace headrace::translation
