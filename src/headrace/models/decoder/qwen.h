#pragma once

#include "headrace/models/decoder/senses.h"

namespace headrace::decoder {

// Called twice, by load_weights(). `width` is the decoder's.
std::unique_ptr<Vision> read_qwen_vision(const Checkpoint& checkpoint, int width, Precision precision, Weights& weights);

std::unique_ptr<Model> load_qwen3_vl(const Checkpoint& checkpoint, const Device& device, const Precisions& precisions);
// With its tower, or as qwen3_5_text without.
std::unique_ptr<Model> load_qwen3_5(const Checkpoint& checkpoint, const Device& device, const Precisions& precisions);

}  // namespace headrace::decoder
