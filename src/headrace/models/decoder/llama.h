#pragma once

#include <memory>
#include <string>

#include "headrace/models/decoder/network.h"

namespace headrace::decoder {

enum class LlamaKind : uint8_t { llama, qwen2, qwen3 };

struct LlamaPlace {
  LlamaKind kind = LlamaKind::llama;
  std::string prefix = "model.";  // of its tensors' names
  std::string output = "lm_head";
  bool tied = false;       // whether the output layer is the embedding
  int rows_per_step = 32;  // see Needs
};

// Of a config whose model_type is one of these, or is left out.
LlamaKind llama_kind(const Config& config);

std::unique_ptr<DecoderNetwork> read_llama(const Config& config, const LlamaPlace& place, Precision precision,
                                           Senses senses, Weights& weights);

}  // namespace headrace::decoder
