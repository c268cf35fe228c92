#include "headrace/models/decoder/gemma_layers.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "headrace/models/decoder/gemma_parts.h"
#include "headrace/models/decoder/network.h"
#include "headrace/models/decoder/processor_config.h"
#include "headrace/models/reading.h"

namespace headrace::decoder {
namespace {

constexpr int kSliding = 0;
constexpr int kFull = 1;
constexpr std::array kKindNames = {"sliding_attention", "full_attention"};

// These are what sets Gemma 4's larger models apart.
void refuse_others(const Config& config) {
  for (const char* key : {"enable_moe_block", "attention_k_eq_v", "attention_bias"}) {
    if (config.find<bool>(key) == true) refuse(config, key);
  }
  if (config.spelling("use_bidirectional_attention")) refuse(config, "use_bidirectional_attention");
  if (config.find<int>("hidden_size_per_layer_input") == 0) refuse(config, "a hidden_size_per_layer_input of 0");
}

// As in Transformers, the last layer sees everything whatever the list says.
std::vector<int> kinds_of_layers(const Config& config) {
  std::vector<int> kinds(config.size("num_hidden_layers", 256));
  const auto types = config.find<std::vector<std::string>>("layer_types");
  if (types && types->size() != kinds.size()) refuse(config, "layer_types that are not one for each layer");
  for (size_t i = 0; i < kinds.size(); ++i) {
    const std::string type = types ? (*types)[i] : kKindNames[i % 6 == 5 ? kFull : kSliding];
    if (type != kKindNames[kSliding] && type != kKindNames[kFull])
      refuse(config, fmt::format("{} in layer_types", type));
    kinds[i] = type == kKindNames[kFull] || i + 1 == kinds.size() ? kFull : kSliding;
  }
  return kinds;
}

// Published configs have a global_head_dim, and Transformers now saves what differs under each layer's number.
PageShape heads_of(const Config& config, int kind, int layer) {
  PageShape page = {.heads = size_or(config, "num_key_value_heads", 4, 256),
                    .head_size = size_or(config, "head_dim", 256, 1024)};
  if (kind == kFull && !config.spelling("per_layer_config")) {
    page.head_size = size_or(config, "global_head_dim", 512, 1024);
  }
  for (const auto& [number, own] : config.sections("per_layer_config")) {
    if (number != fmt::format("{:0{}}", layer, number.size())) continue;
    page.heads = size_or(own, "num_key_value_heads", page.heads, 256);
    page.head_size = size_or(own, "head_dim", page.head_size, 1024);
  }
  require_whole_vectors(page.head_size, "head_dim", config);
  return page;
}

Rope rope_of(const Config& config, int kind, int head_size) {
  const Config all = config.section("rope_parameters");
  const float theta = kind == kFull ? 1e6F : 1e4F;
  if (all.spelling(kKindNames[kind])) return {all.section(kKindNames[kind]), head_size, theta};
  if (config.spelling("rope_parameters")) refuse(config, fmt::format("rope_parameters without {}", kKindNames[kind]));
  if (kind == kSliding) return {all, head_size, theta};
  return {all.with("rope_type", std::string("proportional")).with("partial_rotary_factor", 0.25F), head_size, theta};
}

// The rows of the projection that are for these layers, divided by the root of the width.
GemmaLayers::Stack read_stack(Weights& weights, const TensorName& projection, int first, int count, int own_width,
                              Precision precision) {
  if (count == 0) return {};
  const auto width = static_cast<size_t>(projection.shape[1]);
  const auto make = [=](std::span<const float> stored) {
    const float gain = 1 / std::sqrt(static_cast<float>(width));
    std::vector<float> made((width + 1) * count * own_width);
    std::ranges::transform(stored.subspan(width * first * own_width, width * count * own_width), made.begin(),
                           [=](float value) { return value * gain; });
    return made;
  };
  return {first, count,
          weights.derived_linear(fmt::format("{} layers from {}", count, first),
                                 {static_cast<int>(width), count * own_width, precision}, make, {projection})};
}

}  // namespace

GemmaLayers::GemmaLayers(const Checkpoint& checkpoint, Precision precision, Weights& weights) {
  const Config config = text_config_of(checkpoint.config);
  const std::string prefix = checkpoint.config.spelling("text_config") ? "model.language_model." : "model.";
  refuse_others(config);
  const int width = config.size("hidden_size", 16384);
  const int hidden = config.size("intermediate_size", 65536);
  const int vocabulary = size_or(config, "vocab_size", 1 << 18, 1 << 20);
  const int heads = size_or(config, "num_attention_heads", 8, 256);
  const float epsilon = positive(config, "rms_norm_eps", 1e-6F);
  own_width = size_or(config, "hidden_size_per_layer_input", 256, 4096);
  context = std::min(kMostContext, size_or(config, "max_position_embeddings", kMostContext, 1 << 30));
  gate = activation_named(config.find<std::string>("hidden_activation").value_or("gelu_pytorch_tanh"), config);
  logit_cap = config.spelling("final_logit_softcapping") ? positive(config, "final_logit_softcapping") : 0;
  pad_token = config.find<int>("pad_token_id").value_or(0);
  const GemmaTokens tokens(checkpoint.config);
  media_tokens = {tokens.image, tokens.video, tokens.audio};
  if (!checkpoint.config.spelling("text_config")) media_tokens.fill(pad_token);
  require_whole_vectors(width, "hidden_size", config);
  require_whole_vectors(hidden, "intermediate_size", config);
  require_whole_vectors(own_width, "hidden_size_per_layer_input", config);
  if (pad_token < 0 || pad_token >= vocabulary) refuse(config, "a pad_token_id outside the vocabulary");
  if (size_or(config, "vocab_size_per_layer_input", 1 << 18, 1 << 20) != vocabulary) {
    refuse(config, "a vocab_size_per_layer_input other than vocab_size");
  }

  const std::vector<int> layer_kinds = kinds_of_layers(config);
  const int count = static_cast<int>(layer_kinds.size());
  const int shared = config.find<int>("num_kv_shared_layers").value_or(0);
  if (shared < 0 || shared >= count) refuse(config, fmt::format("a num_kv_shared_layers of {}", shared));
  const int with_keys = count - shared;
  for (const int kind : {kSliding, kFull}) {
    const auto first = static_cast<int>(std::ranges::find(layer_kinds, kind) - layer_kinds.begin());
    if (first >= with_keys && first < count) refuse(config, "num_kv_shared_layers with no earlier layer of their type");
    PageShape page = heads_of(config, kind, first);
    if (heads % page.heads != 0) refuse(config, "num_attention_heads that num_key_value_heads does not divide");
    page.precision = at_least_bf16(precision);
    page.layers = static_cast<int>(std::count(layer_kinds.begin(), layer_kinds.begin() + with_keys, kind));
    page.offset = kinds.empty() ? 0 : kinds.back().page.bytes();
    kinds.push_back({.rope = rope_of(config, kind, page.head_size),
                     .page = page,
                     .window = kind == kSliding ? size_or(config, "sliding_window", 512, 1 << 30) : 0,
                     .value_norm = unscaled_norm(weights, page.head_size, epsilon)});
  }

  const bool tied = checkpoint.config.find<bool>("tie_word_embeddings").value_or(true);
  const LinearShape table = {width, vocabulary, precision};
  const std::string embed = prefix + "embed_tokens";
  embedding = weights.linear({{tied ? first_stored(weights, {embed, "lm_head"}) : embed, false}}, table);
  output = tied ? embedding : weights.linear({{"lm_head", false}}, table);
  last_norm = weights.rms_norm(prefix + "norm", width, epsilon);

  const Precision finer = at_least_int8(precision);
  own_embeddings = weights.stored(prefix + "embed_tokens_per_layer.weight", {vocabulary, count * own_width});
  own_norm = weights.rms_norm(prefix + "per_layer_projection_norm", own_width, epsilon);
  own_norm.gain = 1 / std::numbers::sqrt2_v<float>;
  const TensorName projection = {prefix + "per_layer_model_projection.weight", {count * own_width, width}};
  early = read_stack(weights, projection, 0, with_keys - 1, own_width, finer);
  late = read_stack(weights, projection, with_keys - 1, shared + 1, own_width, finer);

  const bool doubles = config.find<bool>("use_double_wide_mlp") == true;
  std::array<int, 2> stored{};
  for (int i = 0; i < count; ++i) {
    const auto name = [&](std::string_view module) { return fmt::format("{}layers.{}.{}", prefix, i, module); };
    const auto norm = [&](std::string_view module) { return weights.rms_norm(name(module), width, epsilon); };
    const auto linear = [&](std::string_view module, const LinearShape& shape) {
      return weights.linear({{name(module), false}}, shape);
    };
    Layer& layer = layers.emplace_back(Layer{.kind = layer_kinds[i]});
    const PageShape& page = kinds[layer.kind].page;
    if (i < with_keys) {
      ++stored[layer.kind];
      layer.keys = Keys{weights.linear({{name("self_attn.k_proj"), false}, {name("self_attn.v_proj"), false}},
                                       {width, page.heads * page.head_size, precision}),
                        weights.rms_norm(name("self_attn.k_norm"), page.head_size, epsilon)};
    }
    layer.stored_as = stored[layer.kind] - 1;
    layer.attention_norm = norm("input_layernorm");
    layer.queries = linear("self_attn.q_proj", {width, heads * page.head_size, precision});
    layer.query_norm = query_norm(weights, name("self_attn.q_norm"), page.head_size, epsilon);
    layer.attention_out = linear("self_attn.o_proj", {heads * page.head_size, width, precision});
    layer.after_attention = norm("post_attention_layernorm");

    const int own_hidden = doubles && i >= with_keys ? 2 * hidden : hidden;
    layer.mlp_norm = norm("pre_feedforward_layernorm");
    layer.gate_and_up =
        weights.linear({{name("mlp.gate_proj"), false}, {name("mlp.up_proj"), false}}, {width, own_hidden, precision});
    layer.down = linear("mlp.down_proj", {own_hidden, width, precision});
    layer.after_mlp = norm("post_feedforward_layernorm");

    layer.input_gate = linear("per_layer_input_gate", {width, own_width, finer});
    layer.input_out = linear("per_layer_projection", {own_width, width, finer});
    layer.after_input = norm("post_per_layer_input_norm");
    layer.scalar = read_number(weights, name("layer_scalar"), {1});
  }
}

}  // namespace headrace::decoder
