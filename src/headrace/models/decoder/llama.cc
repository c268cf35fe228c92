#include "headrace/models/decoder/llama.h"

#include <algorithm>

#include "headrace/models/decoder/processor_config.h"
#include "headrace/models/decoder/stack_network.h"
#include "headrace/models/reading.h"

namespace headrace::decoder {
namespace {

struct Layer {
  Norm attention_norm;
  Linear qkv;
  std::optional<Norm> query_norm, key_norm;
  Linear attention_out;
  Norm mlp_norm;
  Linear gate_and_up, down;
  Activation gate = Activation::swish;
  int index = 0;

  void add_to(Step& step, const LayerCall& call, const Tensor& x) const {
    const Tensor in = step.linear(qkv, x, {.norm = &attention_norm});
    const HeadOptions heads = {.turns = call.turns, .query_norm = query_norm, .key_norm = key_norm};
    step.linear_add(attention_out, step.rotary_attention(in, call.batch.runs, call.page, index, heads), x, {});
    step.feed_forward(gate_and_up, down, x, {.norm = &mlp_norm, .gate = gate});
  }
};

void require_full_attention(const Config& config) {
  const auto types = config.find<std::vector<std::string>>("layer_types").value_or(std::vector<std::string>());
  for (const std::string& type : types) {
    if (type != "full_attention") refuse(config, fmt::format("{} in layer_types", type));
  }
  if (config.find<bool>("use_sliding_window") == true) refuse(config, "use_sliding_window");
}

}  // namespace

LlamaKind llama_kind(const Config& config) {
  const std::string type = config.find<std::string>("model_type").value_or("llama");
  if (type != "llama" && type != "qwen2" && type != "qwen3") refuse(config, fmt::format("a {} decoder", type));
  if (type == "llama") return LlamaKind::llama;
  return type == "qwen2" ? LlamaKind::qwen2 : LlamaKind::qwen3;
}

std::unique_ptr<DecoderNetwork> read_llama(const Config& config, const LlamaPlace& place, Precision precision,
                                           Senses senses, Weights& weights) {
  const auto& [kind, prefix, output, tied, rows_per_step] = place;
  require_full_attention(config);

  // A config that lies inside another leaves out what equals Transformers' defaults.
  const int width = config.size("hidden_size", 16384);
  const int hidden = config.size("intermediate_size", 65536);
  const int vocabulary = config.size("vocab_size", 1 << 20);
  const int heads = size_or(config, "num_attention_heads", 32, 256);
  const int key_heads = size_or(config, "num_key_value_heads", heads, 256);
  const int head_size = size_or(config, "head_dim", kind == LlamaKind::qwen3 ? 128 : width / heads, 512);
  const int context = std::min(
      kMostContext, size_or(config, "max_position_embeddings", kind == LlamaKind::llama ? 2048 : 32768, 1 << 30));
  const float epsilon = positive(config, "rms_norm_eps", 1e-6F);
  require_whole_vectors(width, "hidden_size", config);
  require_whole_vectors(hidden, "intermediate_size", config);
  require_whole_vectors(head_size, "head_dim", config);
  if (heads % key_heads != 0) refuse(config, "num_attention_heads that num_key_value_heads does not divide");

  const bool out_bias = kind != LlamaKind::qwen2 && config.find<bool>("attention_bias") == true;
  const bool in_bias = kind == LlamaKind::qwen2 || out_bias;
  const bool mlp_bias = kind == LlamaKind::llama && config.find<bool>("mlp_bias") == true;
  const LinearShape table = {width, vocabulary, precision};
  const std::string embedding = prefix + "embed_tokens";
  const Activation gate = activation_named(config.find<std::string>("hidden_act").value_or("silu"), config);
  LayerStack<Layer> layers = {
      .embedding = weights.linear({{tied ? first_stored(weights, {embedding, output}) : embedding, false}}, table),
      .rope = Rope::of(config, head_size),
      .last_norm = weights.rms_norm(prefix + "norm", width, epsilon),
      .needs = {.most_positions = context,
                .page = {.layers = size_or(config, "num_hidden_layers", 32, 256),
                         .heads = key_heads,
                         .head_size = head_size,
                         .precision = at_least_bf16(precision)},
                .rows_per_step = rows_per_step}};

  for (int i = 0; i < layers.needs.page.layers; ++i) {
    const auto name = [&](std::string_view module) { return fmt::format("{}layers.{}.{}", prefix, i, module); };
    Layer& layer = layers.layers.emplace_back();
    layer.gate = gate;
    layer.index = i;
    layer.attention_norm = weights.rms_norm(name("input_layernorm"), width, epsilon);
    layer.qkv = weights.linear({{.name = name("self_attn.q_proj"), .has_bias = in_bias, .outputs = heads * head_size},
                                {name("self_attn.k_proj"), in_bias},
                                {name("self_attn.v_proj"), in_bias}},
                               {width, key_heads * head_size, precision});
    if (kind == LlamaKind::qwen3) {
      layer.query_norm = weights.rms_norm(name("self_attn.q_norm"), head_size, epsilon);
      layer.key_norm = weights.rms_norm(name("self_attn.k_norm"), head_size, epsilon);
    }
    layer.attention_out = weights.linear({{name("self_attn.o_proj"), out_bias}}, {heads * head_size, width, precision});
    layer.mlp_norm = weights.rms_norm(name("post_attention_layernorm"), width, epsilon);
    layer.gate_and_up = weights.linear({{name("mlp.gate_proj"), mlp_bias}, {name("mlp.up_proj"), mlp_bias}},
                                       {width, hidden, precision});
    layer.down = weights.linear({{name("mlp.down_proj"), mlp_bias}}, {hidden, width, precision});
  }
  layers.output = tied ? layers.embedding : weights.linear({{output, false}}, table);
  return std::make_unique<StackNetwork<Layer>>(std::move(layers), std::move(senses));
}

}  // namespace headrace::decoder
