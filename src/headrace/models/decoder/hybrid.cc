#include "headrace/models/decoder/hybrid.h"

#include <algorithm>
#include <cmath>
#include <variant>

#include "headrace/models/decoder/processor_config.h"
#include "headrace/models/decoder/stack_network.h"
#include "headrace/models/reading.h"

namespace headrace::decoder {
namespace {

struct Attention {
  int index = 0;  // among the layers that have pages
  Linear in;      // the results' gates, queries, keys and values
  Norm query_norm, key_norm;
  Linear out;
};

struct DeltaNet {
  Linear in, controls;  // see Step::gated_delta()
  DeltaLayer rule;
  Linear out;
};

struct Layer {
  Norm mixer_norm;
  std::variant<Attention, DeltaNet> mixer;
  Norm mlp_norm;
  Linear gate_and_up, down;

  void add_to(Step& step, const LayerCall& call, const Tensor& x) const {
    const LinearOptions normed = {.norm = &mixer_norm};
    if (const auto* delta = std::get_if<DeltaNet>(&mixer)) {
      const Tensor in = step.linear(delta->in, x, normed);
      const Tensor controls = step.linear(delta->controls, x, normed);
      step.linear_add(delta->out, step.gated_delta(in, controls, call.batch.runs, delta->rule), x, {});
    } else {
      const auto& attention = std::get<Attention>(mixer);
      const Tensor in = step.linear(attention.in, x, normed);
      const int width = attention.out.inputs;
      const HeadOptions heads = {
          .turns = call.turns, .query_norm = attention.query_norm, .key_norm = attention.key_norm};
      const Tensor results =
          step.rotary_attention(in.columns(width, in.cols - width), call.batch.runs, call.page, attention.index, heads);
      step.copy_rows(results, in.columns(width, width));  // beside their gates
      step.linear_add(attention.out, in.columns(0, 2 * width), x, {.gate = Activation::sigmoid});
    }
    step.feed_forward(gate_and_up, down, x, {.norm = &mlp_norm, .gate = Activation::swish});
  }
};

// For each layer, whether it attends.
std::vector<bool> read_layer_types(const Config& config) {
  std::vector<bool> attends(size_or(config, "num_hidden_layers", 32, 256));
  const auto types = config.find<std::vector<std::string>>("layer_types");
  const size_t interval = size_or(config, "full_attention_interval", 4, 256);
  if (types && types->size() != attends.size()) refuse(config, "layer_types of another count than num_hidden_layers");
  for (size_t i = 0; i < attends.size(); ++i) {
    attends[i] = types ? (*types)[i] == "full_attention" : (i + 1) % interval == 0;
    if (types && !attends[i] && (*types)[i] != "linear_attention") {
      refuse(config, fmt::format("{} in layer_types", (*types)[i]));
    }
  }
  if (std::ranges::count(attends, true) == 0) refuse(config, "layer_types with no full_attention");
  return attends;
}

class LayerReader {
 public:
  LayerReader(const Config& config, Precision precision, Weights& weights)
      : width(config.size("hidden_size", 16384)),
        key_heads(size_or(config, "num_key_value_heads", 4, 256)),
        head_size(size_or(config, "head_dim", 256, 512)),
        weights_(weights),
        precision_(precision),
        hidden_(config.size("intermediate_size", 65536)),
        heads_(size_or(config, "num_attention_heads", 16, 256)),
        epsilon_(positive(config, "rms_norm_eps", 1e-6F)),
        delta_{.key_heads = size_or(config, "linear_num_key_heads", 16, 256),
               .value_heads = size_or(config, "linear_num_value_heads", 32, 256),
               .key_size = size_or(config, "linear_key_head_dim", 128, 512),
               .value_size = size_or(config, "linear_value_head_dim", 128, 512),
               .taps = size_or(config, "linear_conv_kernel_dim", 4, 16)} {
    require_whole_vectors(width, "hidden_size", config);
    require_whole_vectors(hidden_, "intermediate_size", config);
    require_whole_vectors(head_size, "head_dim", config);
    require_whole_vectors(delta_.key_size, "linear_key_head_dim", config);
    require_whole_vectors(delta_.value_size, "linear_value_head_dim", config);
    if (heads_ % key_heads != 0) refuse(config, "num_attention_heads that num_key_value_heads does not divide");
    if (delta_.value_heads % delta_.key_heads != 0) {
      refuse(config, "linear_num_value_heads that linear_num_key_heads does not divide");
    }
    if (config.find<bool>("attention_bias") == true) refuse(config, "attention_bias");
    if (config.find<bool>("attn_output_gate") == false) refuse(config, "attn_output_gate: false");
    for (const char* key : {"hidden_act", "output_gate_type"}) {
      const std::string name = config.find<std::string>(key).value_or("silu");
      if (name != "silu" && name != "swish") refuse(config, fmt::format("the {} {}", key, name));
    }
  }

  // All but DeltaNet's own norms store their scales less one.
  Norm norm(const std::string& module, int size) {
    const auto plus_one = [](std::span<const float> stored) {
      std::vector<float> scales;
      for (const float value : stored) scales.push_back(1 + value);
      return scales;
    };
    return {.scale = weights_.derived_table("plus one", 1, size, plus_one, module, {size}).data, .epsilon = epsilon_};
  }

  // Adds what the layer keeps to `needs`.
  Layer read(const std::string& name, bool attends, Needs& needs) {
    Layer layer = {.mixer_norm = norm(name + "input_layernorm", width),
                   .mixer = Attention(),
                   .mlp_norm = norm(name + "post_attention_layernorm", width),
                   .gate_and_up = weights_.linear({{name + "mlp.gate_proj", false}, {name + "mlp.up_proj", false}},
                                                  {width, hidden_, precision_}),
                   .down = weights_.linear({{name + "mlp.down_proj", false}}, {hidden_, width, precision_})};
    if (attends) {
      layer.mixer = read_attention(name + "self_attn.", needs.page.layers++);
    } else {
      layer.mixer = read_delta_net(name + "linear_attn.", needs.state_bytes);
      needs.state_bytes += delta_.bytes();
    }
    return layer;
  }

  int width;
  int key_heads;
  int head_size;

 private:
  Attention read_attention(const std::string& name, int index) {
    const int queries = heads_ * head_size;
    const int keys = key_heads * head_size;
    const int outputs = 2 * (queries + keys);
    // q_proj holds each head's query and then its gate.
    const auto gates_first = [outputs, heads = heads_,
                              size = ptrdiff_t{head_size} * width](std::span<const float> stored) {
      std::vector<float> made;
      for (const int half : {1, 0}) {
        for (int head = 0; head < heads; ++head) {
          const auto first = stored.begin() + (2 * head + half) * size;
          made.insert(made.end(), first, first + size);
        }
      }
      made.insert(made.end(), stored.begin() + std::ssize(made), stored.end());
      made.resize(made.size() + outputs);
      return made;
    };
    return {.index = index,
            .in = weights_.derived_linear(fmt::format("gates of {} first", head_size), {width, outputs, precision_},
                                          gates_first,
                                          {{name + "q_proj.weight", {int64_t{2} * queries, width}},
                                           {name + "k_proj.weight", {keys, width}},
                                           {name + "v_proj.weight", {keys, width}}}),
            .query_norm = norm(name + "q_norm", head_size),
            .key_norm = norm(name + "k_norm", head_size),
            .out = weights_.linear({{name + "o_proj", false}}, {queries, width, precision_})};
  }

  DeltaNet read_delta_net(const std::string& name, size_t offset) {
    const int heads = delta_.value_heads;
    const int values = heads * delta_.value_size;
    const int channels = delta_.key_heads * delta_.head_channels();
    const auto by_tap = [channels, taps = delta_.taps](std::span<const float> stored) {
      std::vector<float> rows(stored.size());
      for (size_t i = 0; i < stored.size(); ++i) rows[i % taps * channels + i / taps] = stored[i];
      return rows;
    };
    const auto with_rates = [heads](std::span<const float> stored) {
      std::vector<float> rows(stored.begin(), stored.end());
      for (float& value : std::span(rows).first(heads)) value = std::exp(value);
      return rows;
    };
    // An error in a head's decay adds up over the text, and this layer is small.
    const Precision exact = precision_ == Precision::fp32 ? Precision::fp32 : Precision::bf16;
    return {
        .in = weights_.linear(
            {{.name = name + "in_proj_qkv", .has_bias = false, .outputs = channels}, {name + "in_proj_z", false}},
            {width, values, precision_}),
        .controls = weights_.linear({{name + "in_proj_b", false}, {name + "in_proj_a", false}}, {width, heads, exact}),
        .rule = {.shape = delta_,
                 .offset = offset,
                 .filters = weights_.derived_table("by tap", delta_.taps, channels, by_tap, name + "conv1d",
                                                   {channels, 1, delta_.taps}),
                 .decay = weights_.derived_table("with rates", 2, heads, with_rates,
                                                 {{name + "A_log", {heads}}, {name + "dt_bias", {heads}}}),
                 .norm = weights_.rms_norm(name + "norm", delta_.value_size, epsilon_)},
        .out = weights_.linear({{name + "out_proj", false}}, {values, width, precision_})};
  }

  Weights& weights_;
  Precision precision_;
  int hidden_;
  int heads_;
  float epsilon_;
  DeltaShape delta_;
};

}  // namespace

std::unique_ptr<DecoderNetwork> read_hybrid(const Config& config, const LlamaPlace& place, Precision precision,
                                            Senses senses, Weights& weights) {
  LayerReader reader(config, precision, weights);
  const LinearShape table = {reader.width, config.size("vocab_size", 1 << 20), precision};
  const std::string embedding = place.prefix + "embed_tokens";
  LayerStack<Layer> layers = {
      .embedding =
          weights.linear({{place.tied ? first_stored(weights, {embedding, place.output}) : embedding, false}}, table),
      .rope = Rope::of(config, reader.head_size, true),
      .last_norm = reader.norm(place.prefix + "norm", reader.width),
      .needs = {
          .most_positions = std::min(kMostContext, size_or(config, "max_position_embeddings", 32768, 1 << 30)),
          .page = {.heads = reader.key_heads, .head_size = reader.head_size, .precision = at_least_bf16(precision)},
          .rows_per_step = 32}};
  for (const bool attends : read_layer_types(config)) {
    const std::string name = fmt::format("{}layers.{}.", place.prefix, layers.layers.size());
    layers.layers.push_back(reader.read(name, attends, layers.needs));
  }
  layers.output = place.tied ? layers.embedding : weights.linear({{place.output, false}}, table);
  return std::make_unique<StackNetwork<Layer>>(std::move(layers), std::move(senses));
}

}  // namespace headrace::decoder
