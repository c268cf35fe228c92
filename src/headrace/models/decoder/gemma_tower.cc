#include "headrace/models/decoder/gemma_tower.h"

#include <algorithm>
#include <cmath>

#include "headrace/models/decoder/gemma_parts.h"
#include "headrace/models/decoder/processor_config.h"
#include "headrace/models/reading.h"

namespace headrace::decoder {
namespace {

constexpr int kChannels = 3;

}  // namespace

GemmaTower::GemmaTower(const Config& config, int decoder_width, Precision precision, Weights& weights)
    : patch_(size_or(config, "patch_size", 16, 64)),
      pool_(size_or(config, "pooling_kernel_size", 3, 8)),
      heads_(size_or(config, "num_attention_heads", 12, 256)),
      head_size_(size_or(config, "head_dim", 64, 512)),
      theta_(positive(config.section("rope_parameters"), "rope_theta", positive(config, "rope_theta", 100))),
      gate_(activation_named(config.find<std::string>("hidden_activation").value_or("gelu_pytorch_tanh"), config)),
      precision_(precision) {
  const int width = size_or(config, "hidden_size", 768, 8192);
  const int hidden = size_or(config, "intermediate_size", 3072, 32768);
  const int places = size_or(config, "position_embedding_size", 10'240, 1 << 16);
  const float epsilon = positive(config, "rms_norm_eps", 1e-6F);
  const std::string rope = config.section("rope_parameters").find<std::string>("rope_type").value_or("axial");
  if (rope != "axial" && rope != "default") refuse(config, fmt::format("RoPE of type {} in its tower", rope));
  if (config.find<bool>("standardize") == true) refuse(config, "standardize");
  if (size_or(config, "num_key_value_heads", 12, 256) != heads_) {
    refuse(config, "a num_key_value_heads other than num_attention_heads in its tower");
  }
  require_whole_vectors(width, "the tower's hidden_size", config);
  require_whole_vectors(hidden, "the tower's intermediate_size", config);
  require_whole_vectors(head_size_, "the tower's head_dim", config);

  const std::string tower = "model.vision_tower.";
  // It is a fiftieth of the work, and stays exact.
  embedding_ = weights.linear({{tower + "patch_embedder.input_proj", false}},
                              {kChannels * patch_ * patch_, width, Precision::fp32});
  positions_ =
      weights.derived_table("flattened", 2 * places, width,
                            [](std::span<const float> stored) { return std::vector(stored.begin(), stored.end()); },
                            {{tower + "patch_embedder.position_embedding_table", {2, places, width}}});

  const TowerLayers linear = {weights, precision, config.find<bool>("use_clipped_linears").value_or(false)};
  const int inner = heads_ * head_size_;
  for (int i = 0, count = size_or(config, "num_hidden_layers", 16, 256); i < count; ++i) {
    const std::string name = fmt::format("{}encoder.layers.{}.", tower, i);
    const auto norm = [&](const char* module, int size) { return weights.rms_norm(name + module, size, epsilon); };
    layers_.push_back({.attention_norm = norm("input_layernorm", width),
                       .query_norm = query_norm(weights, name + "self_attn.q_norm", head_size_, epsilon),
                       .key_norm = norm("self_attn.k_norm", head_size_),
                       .after_attention = norm("post_attention_layernorm", width),
                       .mlp_norm = norm("pre_feedforward_layernorm", width),
                       .after_mlp = norm("post_feedforward_layernorm", width),
                       .queries = linear.read({name + "self_attn.q_proj"}, width, inner),
                       .keys = linear.read({name + "self_attn.k_proj"}, width, inner),
                       .values = linear.read({name + "self_attn.v_proj"}, width, inner),
                       .attention_out = linear.read({name + "self_attn.o_proj"}, inner, width),
                       .gate_and_up = linear.read({name + "mlp.gate_proj", name + "mlp.up_proj"}, width, hidden),
                       .down = linear.read({name + "mlp.down_proj"}, hidden, width)});
  }
  value_norm_ = unscaled_norm(weights, head_size_, epsilon);
  // What is normalised is a square's mean times the root of the width. Its sum will do, with epsilon to match.
  const auto patches = static_cast<float>(pool_ * pool_);
  pooled_norm_ = unscaled_norm(weights, width, epsilon * patches * patches / static_cast<float>(width));
  projection_ = weights.linear({{"model.embed_vision.embedding_projection", false}},
                               {width, decoder_width, at_least_int8(precision)});
}

// Attention does not mind the order of rows. In this one, every square's first patch comes first, then every square's
// second, and so on, so that pooling adds up slices.
GemmaTower::Places GemmaTower::places_in(const Picture& picture) const {
  Places places;
  for (int within = 0; within < pool_ * pool_; ++within) {
    for (int line = within / pool_; line < picture.height / patch_; line += pool_) {
      for (int column = within % pool_; column < picture.width / patch_; column += pool_) {
        places.columns.push_back(column);
        places.lines.push_back(line);
      }
    }
  }
  return places;
}

Tensor GemmaTower::embed(Step& step, const Picture& picture, const Places& places) const {
  const ptrdiff_t patch = patch_;
  std::vector<float> pixels(places.lines.size() * embedding_.inputs);
  std::vector<WeightedRow> positions;
  auto out = pixels.begin();
  for (size_t row = 0; row < places.lines.size(); ++row) {
    for (ptrdiff_t y = 0; y < patch; ++y) {
      const ptrdiff_t pixel = (places.lines[row] * patch + y) * picture.width + places.columns[row] * patch;
      const uint8_t* bytes = &picture.rgb[pixel * kChannels];
      out = std::transform(bytes, bytes + patch * kChannels, out, [](float byte) { return byte * (2.0F / 255) - 1; });
    }
    positions.push_back({places.columns[row], 1});
    positions.push_back({most_patches_across() + places.lines[row], 1});
  }
  const Tensor x = step.zeros(static_cast<int>(places.lines.size()), embedding_.outputs);
  const auto scope = step.scope();
  step.add_rows(positions_, positions, x);
  step.linear_add(embedding_, step.upload(pixels, embedding_.inputs), x, {});
  return x;
}

// For half of a head.
Tensor GemmaTower::turns_for(Step& step, std::span<const int> coordinates) const {
  const int quarter = head_size_ / 4;
  const int count = std::ranges::max(coordinates) + 1;
  std::vector<float> table(size_t{2} * quarter * count);
  for (int i = 0; i < quarter; ++i) {
    const float frequency = 1 / std::pow(theta_, static_cast<float>(i) / static_cast<float>(quarter));
    for (int at = 0; at < count; ++at) {
      table[2 * at * quarter + i] = std::cos(static_cast<float>(at) * frequency);
      table[(2 * at + 1) * quarter + i] = std::sin(static_cast<float>(at) * frequency);
    }
  }
  return step.gather_rows(step.upload(table, 2 * quarter), coordinates, 1);
}

Tensor GemmaTower::encode(Step& step, const Picture& picture) const {
  const Places places = places_in(picture);
  const int tokens = static_cast<int>(places.lines.size()) / (pool_ * pool_);
  const Tensor out = step.zeros(tokens, projection_.outputs);
  const auto scope = step.scope();
  const Tensor x = embed(step, picture, places);
  const Tensor across = turns_for(step, places.columns);
  const Tensor down = turns_for(step, places.lines);

  for (const Layer& layer : layers_) {
    const auto layer_scope = step.scope();
    // A head's first half turns with the column, and its second with the line.
    const auto turned = [&](const Linear& projection, const Norm& norm) {
      const Tensor heads = step.linear(projection, x, {.norm = &layer.attention_norm});
      step.turn_heads(heads, head_size_, norm, across);
      step.turn_heads(heads.columns(head_size_ / 2, heads.cols - head_size_ / 2), head_size_, std::nullopt, down);
      return heads;
    };
    const Tensor queries = turned(layer.queries, layer.query_norm);
    const Tensor keys = turned(layer.keys, layer.key_norm);
    const Tensor values = step.linear(layer.values, x, {.norm = &layer.attention_norm});
    step.turn_heads(values, head_size_, value_norm_, {});
    step.linear_add(layer.attention_out, step.attention(queries, keys, values, heads_, precision_), x,
                    {.post_norm = &layer.after_attention});
    step.feed_forward(layer.gate_and_up, layer.down, x,
                      {.norm = &layer.mlp_norm, .gate = gate_, .post_norm = &layer.after_mlp});
  }

  const Tensor pooled = x.slice(0, tokens);
  for (int first = tokens; first < x.rows; first += tokens) step.add(x.slice(first, tokens), pooled);
  step.linear_add(projection_, pooled, out, {.norm = &pooled_norm_});
  return out;
}

}  // namespace headrace::decoder
