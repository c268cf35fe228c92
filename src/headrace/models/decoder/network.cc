#include "headrace/models/decoder/network.h"

#include <utility>

namespace headrace::decoder {

DecoderNetwork::DecoderNetwork(Layers layers) : layers_(std::move(layers)) {
  needs_ = {.most_positions = layers_.rotation.rows,
            .page = {.layers = static_cast<int>(layers_.layers.size()),
                     .heads = layers_.key_heads,
                     .head_size = layers_.rotation.cols,
                     .narrow = layers_.layers.front().qkv.precision != Precision::fp32},
            .rows_per_step = 32};
}

void DecoderNetwork::insert(Step& step, const PictureRun& run, const Tensor& x) const {
  const auto scope = step.scope();
  const PictureCache::Rows known = run.reuse ? seen_.find(run.picture->hash) : nullptr;
  const Tensor rows = known ? step.upload(*known, x.cols) : layers_.vision->encode(step, run.picture->picture);
  if (run.reuse && !known) seen_.keep(run.picture->hash, step.download(rows));
  step.copy_rows(rows.slice(run.skipped, run.rows), x.slice(run.first_row, run.rows));
}

void DecoderNetwork::decode(Step& step, const Batch& batch, std::span<LogitSummary> summaries) const {
  const auto scope = step.scope();
  const Tensor x = step.embed(layers_.embedding, batch.tokens, 1);
  for (const PictureRun& run : batch.pictures) insert(step, run, x);

  for (int i = 0; i < needs_.page.layers; ++i) {
    const Layer& layer = layers_.layers[i];
    const auto layer_scope = step.scope();
    const Tensor qkv = step.linear(layer.qkv, x, {.norm = &layer.attention_norm});
    const HeadOptions heads = {
        .rotation = layers_.rotation, .query_norm = layer.query_norm, .key_norm = layer.key_norm};
    step.linear_add(layer.attention_out, step.rotary_attention(qkv, batch.runs, needs_.page, i, heads), x, {});
    step.feed_forward(layer.gate_and_up, layer.down, x, {.norm = &layer.mlp_norm, .gate = layers_.gate});
  }
  step.summarise_logits(batch.output_or(layers_.output), &layers_.last_norm, x, batch.queries, summaries);
}

}  // namespace headrace::decoder
