// Gemma 4's decoder. Its last layers attend to the keys of earlier ones, so only the rows whose logits are asked for
// pass through them.

#include <algorithm>
#include <cmath>

#include "headrace/models/decoder/gemma.h"
#include "headrace/models/decoder/gemma_layers.h"

namespace headrace::decoder {
namespace {

// Some of a step's rows, and all that the layers need to know of them.
struct Rows {
  std::vector<int> tokens;
  std::vector<Run> runs;
  Tensor embedded;
  Tensor x;
  std::array<Tensor, 2> turns;  // for each kind of layer
};

// The queries are made to count among these rows.
Rows asked_about(Step& step, const Rows& all, std::span<LogitQuery> queries) {
  Rows asked;
  std::vector<int> kept;
  auto run = all.runs.begin();
  int first_row = 0;
  for (LogitQuery& query : queries) {
    if (kept.empty() || kept.back() != query.row) {
      for (; query.row >= first_row + run->rows; ++run) first_row += run->rows;
      if (!kept.empty() && kept.back() == query.row - 1 && query.row > first_row) {
        ++asked.runs.back().rows;
      } else {
        asked.runs.push_back({1, run->first_position + query.row - first_row, run->pages});
      }
      kept.push_back(query.row);
      asked.tokens.push_back(all.tokens[query.row]);
    }
    query.row = static_cast<int>(kept.size()) - 1;
  }
  const auto gathered = [&](const Tensor& rows) { return step.gather_rows(rows, kept, 1); };
  asked.embedded = gathered(all.embedded);
  asked.x = gathered(all.x);
  asked.turns = {gathered(all.turns[0]), gathered(all.turns[1])};
  return asked;
}

class GemmaNetwork final : public DecoderNetwork {
 public:
  GemmaNetwork(GemmaLayers layers, Senses senses) : DecoderNetwork(std::move(senses)), model_(std::move(layers)) {}

  [[nodiscard]] Needs needs() const override {
    return {.most_positions = model_.context, .page = model_.kinds.back().page, .rows_per_step = 32};
  }
  [[nodiscard]] const Linear& output() const override { return model_.output; }

  void decode(Step& step, const Batch& batch, std::span<LogitSummary> summaries) const override {
    const auto scope = step.scope();
    const Rows all = embed(step, batch);
    pass(step, model_.early, all);
    store_keys(step, model_.layers[model_.late.first], all);
    if (batch.queries.empty()) return;

    std::vector<LogitQuery> queries(batch.queries.begin(), batch.queries.end());
    for (LogitQuery& query : queries) query.cap = model_.logit_cap;
    const Rows asked = asked_about(step, all, queries);
    pass(step, model_.late, asked);
    step.summarise_logits(batch.output_or(model_.output), &model_.last_norm, asked.x, queries, summaries);
  }

 private:
  using Layer = GemmaLayers::Layer;
  using Stack = GemmaLayers::Stack;

  Rows embed(Step& step, const Batch& batch) const {
    Rows rows = {.tokens = {batch.tokens.begin(), batch.tokens.end()}, .runs = {batch.runs.begin(), batch.runs.end()}};
    for (const int token : model_.media_tokens) std::ranges::replace(rows.tokens, token, model_.pad_token);
    rows.embedded = step.embed(model_.embedding, rows.tokens, std::sqrt(static_cast<float>(model_.embedding.inputs)));
    insert_media(step, batch, rows.embedded);
    rows.x = step.zeros(rows.embedded.rows, rows.embedded.cols);
    step.copy_rows(rows.embedded, rows.x);
    rows.turns = {model_.kinds[0].rope.turns(step, batch), model_.kinds[1].rope.turns(step, batch)};
    return rows;
  }

  // Each layer's own input, side by side. Their table is half of the model, so it is read from its file row by row.
  Tensor inputs_of(Step& step, const Stack& stack, const Rows& rows) const {
    const Tensor inputs = step.linear(stack.projection, rows.embedded, {});
    step.turn_heads(inputs, model_.own_width, model_.own_norm, {});
    const float gain = std::sqrt(static_cast<float>(model_.own_width)) * model_.own_norm.gain;
    std::vector<float> own(inputs.cols);
    for (int row = 0; row < inputs.rows; ++row) {
      if (const int token = rows.tokens[row]; row == 0 || token != rows.tokens[row - 1]) {
        model_.own_embeddings.read(token * model_.own_embeddings.shape[1] + stack.first * model_.own_width, own);
        for (float& value : own) value *= gain;
      }
      const auto scope = step.scope();
      step.add(step.upload(own, inputs.cols), inputs.slice(row, 1));
    }
    return inputs;
  }

  void pass(Step& step, const Stack& stack, const Rows& rows) const {
    if (stack.count == 0) return;
    const auto scope = step.scope();
    const Tensor inputs = inputs_of(step, stack, rows);
    for (int i = stack.first; i < stack.first + stack.count; ++i) {
      if (i < model_.late.first) store_keys(step, model_.layers[i], rows);
      apply(step, model_.layers[i], inputs.part(i - stack.first, stack.count), rows);
    }
  }

  void store_keys(Step& step, const Layer& layer, const Rows& rows) const {
    const auto scope = step.scope();
    const GemmaLayers::Kind& kind = model_.kinds[layer.kind];
    const Tensor both = step.linear(layer.keys->keys_and_values, rows.x, {.norm = &layer.attention_norm});
    step.turn_heads(both.part(0, 2), kind.page.head_size, layer.keys->norm, rows.turns[layer.kind]);
    step.turn_heads(both.part(1, 2), kind.page.head_size, kind.value_norm, {});
    step.store_in_pages(both, rows.runs, kind.page, layer.stored_as);
  }

  void apply(Step& step, const Layer& layer, const Tensor& input, const Rows& rows) const {
    const auto scope = step.scope();
    const GemmaLayers::Kind& kind = model_.kinds[layer.kind];
    const Tensor& x = rows.x;
    const Tensor queries = step.linear(layer.queries, x, {.norm = &layer.attention_norm});
    const HeadOptions heads = {.turns = rows.turns[layer.kind], .query_norm = layer.query_norm, .window = kind.window};
    step.linear_add(layer.attention_out,
                    step.attention_to_stored(queries, rows.runs, kind.page, layer.stored_as, heads), x,
                    {.post_norm = &layer.after_attention});
    step.feed_forward(layer.gate_and_up, layer.down, x,
                      {.norm = &layer.mlp_norm, .gate = model_.gate, .post_norm = &layer.after_mlp});

    const Tensor gated = step.linear(layer.input_gate, x, {.activation = model_.gate});
    step.multiply(input, gated);
    step.linear_add(layer.input_out, gated, x, {.post_norm = &layer.after_input});
    step.scale(layer.scalar, x);
  }

  GemmaLayers model_;
};

}  // namespace

std::unique_ptr<DecoderNetwork> read_gemma_decoder(const Checkpoint& checkpoint, Precision precision, Senses senses,
                                                   Weights& weights) {
  return std::make_unique<GemmaNetwork>(GemmaLayers(checkpoint, precision, weights), std::move(senses));
}

}  // namespace headrace::decoder
