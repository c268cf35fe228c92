#pragma once

#include <array>
#include <optional>
#include <vector>

#include "headrace/checkpoint/weights.h"
#include "headrace/models/decoder/rope.h"

namespace headrace::decoder {

// The weights and settings of Gemma 4's decoder.
struct GemmaLayers {
  // Sliding layers are of one kind, and those that see everything of the other.
  struct Kind {
    Rope rope;
    PageShape page;
    int window = 0;
    Norm value_norm;
  };

  struct Keys {
    Linear keys_and_values;
    Norm norm;
  };

  struct Layer {
    int kind = 0;
    int stored_as = 0;         // the layer of its kind's pages that it attends to
    std::optional<Keys> keys;  // absent if those are an earlier layer's
    Norm attention_norm, query_norm, after_attention, mlp_norm, after_mlp, after_input;
    Linear queries, attention_out, gate_and_up, down, input_gate, input_out;
    float scalar = 1;
  };

  // Consecutive layers, and what makes their own inputs from a token's embedding.
  struct Stack {
    int first = 0;
    int count = 0;
    Linear projection;
  };

  // Throws UsageError for a setting that we do not implement.
  GemmaLayers(const Checkpoint& checkpoint, Precision precision, Weights& weights);

  Linear embedding;
  StoredTensor own_embeddings;  // [token][layer][own_width]
  int own_width = 0;
  Norm own_norm;
  int pad_token = 0;
  std::array<int, 3> media_tokens{};

  std::vector<Kind> kinds;
  std::vector<Layer> layers;
  // The late stack starts with the last layer that has keys. No position needs what it makes of another.
  Stack early, late;
  Activation gate = Activation::gelu_tanh;

  Norm last_norm;
  Linear output;
  float logit_cap = 0;
  int context = 0;
};

}  // namespace headrace::decoder
