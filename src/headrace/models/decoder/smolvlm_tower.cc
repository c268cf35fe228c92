#include "headrace/models/decoder/smolvlm_tower.h"

#include <fmt/format.h>

#include <algorithm>

#include "headrace/models/decoder/tower_parts.h"

namespace headrace::decoder {
namespace {

constexpr int kChannels = 3;

Linear read_qkv(Weights& weights, const std::string& name, TowerHeads heads, Precision precision) {
  const int width = heads.count * heads.size;
  std::vector<TensorName> tensors;
  for (const char part : {'q', 'k', 'v'}) tensors.push_back({name + part + "_proj.weight", {width, width}});
  for (const char part : {'q', 'k', 'v'}) tensors.push_back({name + part + "_proj.bias", {width}});
  return heads.read_qkv(weights, tensors, precision);
}

}  // namespace

SmolVlmTower::SmolVlmTower(const SmolVlmSettings& settings, int decoder_width, Precision precision, Weights& weights)
    : settings_(settings),
      precision_(precision),
      order_(in_squares(settings.patches_across(), settings.patches_across(), settings.shuffle)) {
  const std::string tower = "model.vision_model.";
  const int width = settings.width;
  const int patch = settings.patch;
  const int patches = static_cast<int>(order_.size());
  const auto norm = [&](const std::string& name) {
    Norm found = weights.norm(name, width);
    found.epsilon = settings.epsilon;
    return found;
  };

  // Patches do not overlap, so the convolution is a linear layer. It is under 1% of the work, and stays exact.
  const std::string convolution = tower + "embeddings.patch_embedding";
  embedding_ = weights.derived_linear(
      "flattened", {kChannels * patch * patch, width, Precision::fp32},
      [](std::span<const float> stored) { return std::vector(stored.begin(), stored.end()); },
      {{convolution + ".weight", {width, kChannels, patch, patch}}, {convolution + ".bias", {width}}});
  // Pictures always fill the square, so each patch falls in the bucket of its own position.
  const auto reorder = [order = order_, width](std::span<const float> stored) {
    std::vector<float> rows;
    for (const ptrdiff_t at : order)
      rows.insert(rows.end(), stored.begin() + at * width, stored.begin() + (at + 1) * width);
    return rows;
  };
  positions_ = weights.derived_table(fmt::format("in squares of {}", settings.shuffle), patches, width, reorder,
                                     tower + "embeddings.position_embedding", {patches, width});

  const TowerHeads heads = {settings.heads, width / settings.heads};
  for (int i = 0; i < settings.layers; ++i) {
    const std::string name = fmt::format("{}encoder.layers.{}.", tower, i);
    layers_.push_back({.attention_norm = norm(name + "layer_norm1"),
                       .mlp_norm = norm(name + "layer_norm2"),
                       .qkv = read_qkv(weights, name + "self_attn.", heads, precision),
                       .attention_out = heads.read_out(weights, name + "self_attn.out_proj", precision),
                       .up = weights.linear({{name + "mlp.fc1"}}, {width, settings.hidden, precision}),
                       .down = weights.linear({{name + "mlp.fc2"}}, {settings.hidden, width, precision})});
  }
  norm_ = norm(tower + "post_layernorm");
  connector_ = weights.linear({{"model.connector.modality_projection.proj", false}},
                              {width * settings.shuffle * settings.shuffle, decoder_width, precision});
}

// A row for each patch, laid out as a filter is: [channel][y][x].
std::vector<float> SmolVlmTower::patches_of(const Picture& picture) const {
  const ptrdiff_t patch = settings_.patch;
  const int across = settings_.patches_across();
  std::vector<float> values(order_.size() * embedding_.inputs);
  float* out = values.data();
  for (const int at : order_) {
    const uint8_t* corner = &picture.rgb[(at / across * picture.width + at % across) * patch * kChannels];
    for (int c = 0; c < kChannels; ++c) {
      const float mean = settings_.mean[c];
      const float deviation = settings_.deviation[c];
      for (ptrdiff_t y = 0; y < patch; ++y) {
        const uint8_t* row = corner + y * picture.width * kChannels + c;
        for (ptrdiff_t x = 0; x < patch; ++x) *out++ = (row[x * kChannels] - mean) / deviation;
      }
    }
  }
  return values;
}

Tensor SmolVlmTower::encode(Step& step, const Picture& picture) const {
  const Tensor out = step.zeros(settings_.picture_tokens(), connector_.outputs);
  const auto scope = step.scope();
  const Tensor x = step.zeros(positions_.rows, settings_.width);
  const Run whole = {.rows = x.rows};
  step.add_positions(positions_, {&whole, 1}, x);
  {
    const auto stem_scope = step.scope();
    step.linear_add(embedding_, step.upload(patches_of(picture), embedding_.inputs), x, {});
  }

  for (const Layer& layer : layers_) {
    const auto layer_scope = step.scope();
    const Tensor qkv = step.linear(layer.qkv, x, {.norm = &layer.attention_norm});
    step.linear_add(layer.attention_out, step.attention(qkv, settings_.heads, precision_), x, {});
    step.feed_forward(layer.up, layer.down, x, {.norm = &layer.mlp_norm, .activation = settings_.activation});
  }

  step.normalise(norm_, x);
  step.linear_add(connector_, step.join_rows(x, settings_.shuffle * settings_.shuffle), out, {});
  return out;
}

}  // namespace headrace::decoder
