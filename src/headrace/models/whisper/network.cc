#include "headrace/models/whisper/network.h"

#include <fmt/format.h>

#include <algorithm>

namespace headrace::whisper {

WhisperNetwork::Layer::Layer(Weights& weights, const std::string& name, int width, int hidden, Precision precision)
    : attention_norm(weights.norm(name + "self_attn_layer_norm", width)),
      mlp_norm(weights.norm(name + "final_layer_norm", width)),
      qkv(weights.linear({{name + "self_attn.q_proj"}, {name + "self_attn.k_proj", false}, {name + "self_attn.v_proj"}},
                         {width, width, precision})),
      attention_out(weights.linear({{name + "self_attn.out_proj"}}, {width, width, precision})),
      up(weights.linear({{name + "fc1"}}, {width, hidden, precision})),
      down(weights.linear({{name + "fc2"}}, {hidden, width, precision})) {}

void WhisperNetwork::Layer::feed_forward(Step& step, const Tensor& x) const {
  step.feed_forward(up, down, x, {.norm = &mlp_norm, .activation = Activation::gelu});
}

WhisperNetwork::WhisperNetwork(Shape shape, const Precisions& precisions, const Device& device, Weights& weights)
    : shape_(std::move(shape)),
      encoder_precision_(precisions.encoder),
      memory_shape_{kEncoderPositions, shape_.decoder.heads, shape_.width / shape_.decoder.heads, precisions.decoder},
      memory_bytes_(device.memory_bytes(memory_shape_)) {
  const int width = shape_.width;
  // The first convolution is under 1% of the work, and the only layer that sees raw features, so it stays exact.
  first_convolution_ = weights.linear({{"model.encoder.conv1"}}, {shape_.mel_bins, width, Precision::fp32, 3});
  second_convolution_ = weights.linear({{"model.encoder.conv2"}}, {width, width, precisions.encoder, 3});
  encoder_positions_ = weights.table("model.encoder.embed_positions", kEncoderPositions, width);
  for (int i = 0; i < shape_.encoder.layers; ++i) {
    encoder_.emplace_back(weights, fmt::format("model.encoder.layers.{}.", i), width, shape_.encoder.hidden,
                          precisions.encoder);
  }
  encoder_norm_ = weights.norm("model.encoder.layer_norm", width);

  const LinearShape square = {width, width, precisions.decoder};
  const LinearShape vocabulary = {width, shape_.vocabulary, precisions.decoder};
  embedding_ = weights.linear({{"model.decoder.embed_tokens", false}}, vocabulary);
  output_ = shape_.tied_output ? embedding_ : weights.linear({{"proj_out", false}}, vocabulary);
  decoder_positions_ = weights.table("model.decoder.embed_positions", shape_.positions, width);
  for (int i = 0; i < shape_.decoder.layers; ++i) {
    const std::string name = fmt::format("model.decoder.layers.{}.", i);
    const std::string cross = name + "encoder_attn";
    decoder_.push_back({Layer(weights, name, width, shape_.decoder.hidden, precisions.decoder),
                        weights.norm(cross + "_layer_norm", width), weights.linear({{cross + ".q_proj"}}, square),
                        weights.linear({{cross + ".k_proj", false}, {cross + ".v_proj"}}, square),
                        weights.linear({{cross + ".out_proj"}}, square)});
  }
  decoder_norm_ = weights.norm("model.decoder.layer_norm", width);
}

Needs WhisperNetwork::needs() const {
  return {.memory_bytes = memory_bytes_ * decoder_.size(),
          .most_positions = shape_.positions,
          .page = {shape_.decoder.layers, memory_shape_.heads, memory_shape_.head_size},
          .rows_per_step = 8};
}

Memory WhisperNetwork::memory_of(std::byte* context, int layer) const {
  return {context + memory_bytes_ * layer, memory_shape_};
}

void WhisperNetwork::encode(Step& step, std::span<const Encoding> inputs) const {
  for (const auto& [input, context] : inputs) encode_window(step, *input, context.memories);
}

// A clip is padded with frames that are all alike. Their rows, but for the last, are alike too, so one is made for all.
void WhisperNetwork::add_stem(Step& step, const Features& input, const Tensor& x) const {
  const std::span values(input.values);
  const auto frame = [&](size_t index) { return values.subspan(index * input.cols, input.cols); };
  int padding = static_cast<int>(input.rows()) - 1;
  while (padding > 0 && std::ranges::equal(frame(padding - 1), frame(padding))) --padding;
  // A row sees the two frames on each side of its own.
  const int rows = std::min(ceil_div(padding + 2, 2) + 2, x.rows);

  const auto scope = step.scope();
  const Tensor frames =
      step.linear(first_convolution_, step.upload(values.first(size_t{2} * rows * input.cols), input.cols),
                  {.activation = Activation::gelu, .taps = 3});
  const Tensor stem =
      step.linear(second_convolution_, frames, {.activation = Activation::gelu, .taps = 3, .stride = 2});
  step.add(stem.slice(0, rows - 1), x.slice(0, rows - 1));
  if (rows < x.rows) step.add({stem.row(rows - 2), x.rows - rows, x.cols, 0}, x.slice(rows - 1, x.rows - rows));
  step.add(stem.slice(rows - 1, 1), x.slice(x.rows - 1, 1));
}

void WhisperNetwork::encode_window(Step& step, const Features& input, std::byte* context) const {
  const auto scope = step.scope();
  const Tensor x = step.zeros(static_cast<int>(input.rows()) / 2, shape_.width);
  const Run whole = {.rows = x.rows};
  step.add_positions(encoder_positions_, {&whole, 1}, x);
  add_stem(step, input, x);

  for (const Layer& layer : encoder_) {
    const auto layer_scope = step.scope();
    const Tensor qkv = step.linear(layer.qkv, x, {.norm = &layer.attention_norm});
    step.linear_add(layer.attention_out, step.attention(qkv, shape_.encoder.heads, encoder_precision_), x, {});
    layer.feed_forward(step, x);
  }

  step.normalise(encoder_norm_, x);
  for (int i = 0; i < shape_.decoder.layers; ++i) {
    const auto layer_scope = step.scope();
    const Tensor both = step.linear(decoder_[i].cross_keys_and_values, x, {});
    step.remember(both.part(0, 2), both.part(1, 2), memory_of(context, i));
  }
}

void WhisperNetwork::decode(Step& step, const Batch& batch, std::span<LogitSummary> summaries) const {
  const auto scope = step.scope();
  const Tensor x = step.embed(embedding_, batch.tokens, 1);
  step.add_positions(decoder_positions_, batch.runs, x);

  for (int i = 0; i < shape_.decoder.layers; ++i) {
    const DecoderLayer& layer = decoder_[i];
    const auto layer_scope = step.scope();
    const Tensor qkv = step.linear(layer.qkv, x, {.norm = &layer.attention_norm});
    step.linear_add(layer.attention_out, step.causal_attention(qkv, batch.runs, needs().page, i, {}), x, {});

    const Tensor queries = step.linear(layer.cross_query, x, {.norm = &layer.cross_norm});
    const Tensor heard = step.cross_attention(queries, batch.contexts, memory_shape_, memory_bytes_ * i);
    step.linear_add(layer.cross_out, heard, x, {});
    trace(step, batch, queries, i);

    layer.feed_forward(step, x);
  }
  step.summarise_logits(batch.output_or(output_), &decoder_norm_, x, batch.queries, summaries);
}

void WhisperNetwork::trace(Step& step, const Batch& batch, const Tensor& queries, int layer) const {
  for (const TraceRun& run : batch.traces) {
    run.trace->resize(shape_.alignment_heads.size());
    for (size_t i = 0; i < shape_.alignment_heads.size(); ++i) {
      if (shape_.alignment_heads[i].first != layer) continue;
      const auto scope = step.scope();
      const std::vector<float> scores = step.download(step.attention_scores(
          queries.slice(run.first_row, run.rows), memory_of(run.context, layer), shape_.alignment_heads[i].second));
      (*run.trace)[i].insert((*run.trace)[i].end(), scores.begin(), scores.end());
    }
  }
}

}  // namespace headrace::whisper
