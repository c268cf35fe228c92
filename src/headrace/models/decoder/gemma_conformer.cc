#include "headrace/models/decoder/gemma_conformer.h"

#include <cmath>
#include <numbers>
#include <numeric>

#include "headrace/models/decoder/gemma_parts.h"
#include "headrace/models/decoder/processor_config.h"
#include "headrace/models/reading.h"

namespace headrace::decoder {
namespace {

// Of the norms around the MLPs and attention, whatever the config says.
constexpr float kEpsilon = 1e-6F;

// The model multiplies its keys by this. We give it to the queries, and take it from the keys of distances.
float key_gain() { return std::log2(1 + std::numbers::e_v<float>); }

// The reference works in chunks, of which a mask leaves each row itself and the few before it.
int reach_of(const Config& config) {
  const int reach = size_or(config, "attention_context_left", 13, 1024) - 1;
  if (config.find<int>("attention_context_right").value_or(0) != 0) refuse(config, "an attention_context_right");
  if (size_or(config, "attention_chunk_size", 12, 1024) != reach) {
    refuse(config, "an attention_chunk_size other than one less than attention_context_left");
  }
  if (config.find<float>("attention_invalid_logits_value").value_or(-1e9F) > -1e4F) {
    refuse(config, "an attention_invalid_logits_value that masks nothing");
  }
  return reach;
}

// Sinusoids of each distance, through a layer.
Table read_distances(Weights& weights, const std::string& module, int reach, int width) {
  const auto make = [=](std::span<const float> stored) {
    const int half = width / 2;
    std::vector<float> made;
    std::vector<double> waves(width);
    for (int distance = 0; distance < reach; ++distance) {
      for (int i = 0; i < half; ++i) {
        const double angle = distance * std::exp(-std::log(10'000.0) * i / (half - 1));
        waves[i] = std::sin(angle);
        waves[half + i] = std::cos(angle);
      }
      for (ptrdiff_t output = 0; output < width; ++output) {
        const double sum = std::inner_product(waves.begin(), waves.end(), stored.begin() + output * width, 0.0);
        made.push_back(static_cast<float>(sum) / key_gain());
      }
    }
    return made;
  };
  return weights.derived_table("of distances", reach, width, make, module, {width, width});
}

const float* read_query_gains(Weights& weights, const std::string& tensor, int head_size) {
  const auto make = [=](std::span<const float> stored) {
    const double gain = key_gain() * std::numbers::log2e / std::sqrt(head_size);
    std::vector<float> made;
    for (const double value : stored) made.push_back(static_cast<float>(gain * std::log1p(std::exp(value))));
    return made;
  };
  return weights.derived_table("softplus", 1, head_size, make, {{tensor, {head_size}}}).data;
}

// PyTorch has a column's taps together, the oldest first.
Table read_filters(Weights& weights, const std::string& module, int taps, int width) {
  const auto make = [=](std::span<const float> stored) {
    std::vector<float> made(stored.size());
    for (size_t at = 0; at < stored.size(); ++at) made[(taps - 1 - at % taps) * width + at / taps] = stored[at];
    return made;
  };
  return weights.derived_table("the newest tap first", taps, width, make, module, {width, 1, taps});
}

}  // namespace

GemmaConformer::GemmaConformer(const Config& config, int width, Precision precision, Weights& weights)
    : heads_(size_or(config, "num_attention_heads", 8, 256)),
      activation_(activation_named(config.find<std::string>("hidden_act").value_or("silu"), config)) {
  require_whole_vectors(width % heads_ == 0 ? width / heads_ : 0, "the size of the audio tower's heads", config);
  if (positive(config, "gradient_clipping", 1e10F) < 1e10F) refuse(config, "a gradient_clipping under 1e10");
  const int reach = reach_of(config);
  const int taps = size_or(config, "conv_kernel_size", 5, 256);
  const float epsilon = positive(config, "rms_norm_eps", 1e-6F);
  const TowerLayers linear = {weights, precision, config.find<bool>("use_clipped_linears").value_or(true)};
  const auto mlp = [&](const std::string& name) {
    Mlp read = {.norm = weights.rms_norm(name + "pre_layer_norm", width, kEpsilon),
                .after = weights.rms_norm(name + "post_layer_norm", width, kEpsilon),
                .up = linear.read({name + "ffw_layer_1"}, width, 4 * width),
                .down = linear.read({name + "ffw_layer_2"}, 4 * width, width)};
    read.after.gain = positive(config, "residual_weight", 0.5F);
    return read;
  };

  for (int i = 0, count = size_or(config, "num_hidden_layers", 12, 256); i < count; ++i) {
    const std::string name = fmt::format("model.audio_tower.layers.{}.", i);
    layers_.push_back({.first = mlp(name + "feed_forward1."),
                       .second = mlp(name + "feed_forward2."),
                       .attention_norm = weights.rms_norm(name + "norm_pre_attn", width, kEpsilon),
                       .after_attention = weights.rms_norm(name + "norm_post_attn", width, kEpsilon),
                       .queries = linear.read({name + "self_attn.q_proj"}, width, width),
                       .keys = linear.read({name + "self_attn.k_proj"}, width, width),
                       .values = linear.read({name + "self_attn.v_proj"}, width, width),
                       .attention_out = linear.read({name + "self_attn.post"}, width, width),
                       .nearby = {read_distances(weights, name + "self_attn.relative_k_proj", reach, width),
                                  read_query_gains(weights, name + "self_attn.per_dim_scale", width / heads_),
                                  positive(config, "attention_logit_cap", 50)},
                       .convolution_norm = weights.rms_norm(name + "lconv1d.pre_layer_norm", width, epsilon),
                       .after_filters = weights.rms_norm(name + "lconv1d.conv_norm", width, epsilon),
                       .convolution_in = linear.read({name + "lconv1d.linear_start"}, width, 2 * width),
                       .convolution_out = linear.read({name + "lconv1d.linear_end"}, width, width),
                       .filters = read_filters(weights, name + "lconv1d.depthwise_conv1d", taps, width),
                       .last_norm = weights.rms_norm(name + "norm_out", width, kEpsilon)});
  }
}

void GemmaConformer::attend(Step& step, const Layer& layer, const Tensor& x) const {
  const auto scope = step.scope();
  const LinearOptions normed = {.norm = &layer.attention_norm};
  const Tensor queries = step.linear(layer.queries, x, normed);
  const Tensor keys = step.linear(layer.keys, x, normed);
  const Tensor values = step.linear(layer.values, x, normed);
  step.linear_add(layer.attention_out, step.nearby_attention(queries, keys, values, heads_, layer.nearby), x,
                  {.post_norm = &layer.after_attention});
}

void GemmaConformer::convolve(Step& step, const Layer& layer, const Tensor& x) const {
  const auto scope = step.scope();
  const Tensor both = step.linear(layer.convolution_in, x, {.norm = &layer.convolution_norm});
  step.activate(Activation::sigmoid, both.part(1, 2));
  step.multiply(both.part(1, 2), both.part(0, 2));
  const Tensor filtered = step.convolve_columns(both.part(0, 2), layer.filters);
  step.normalise(layer.after_filters, filtered);
  step.activate(activation_, filtered);
  step.linear_add(layer.convolution_out, filtered, x, {});
}

void GemmaConformer::apply(Step& step, const Tensor& x) const {
  const auto feed = [&](const Mlp& mlp) {
    step.feed_forward(mlp.up, mlp.down, x, {.norm = &mlp.norm, .activation = activation_, .post_norm = &mlp.after});
  };
  for (const Layer& layer : layers_) {
    feed(layer.first);
    attend(step, layer, x);
    convolve(step, layer, x);
    feed(layer.second);
    step.normalise(layer.last_norm, x);
  }
}

}  // namespace headrace::decoder
