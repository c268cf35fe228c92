#pragma once

#include "headrace/models/decoder/network.h"
#include "headrace/models/model.h"

namespace headrace::decoder {

// Called twice, by load_weights().
using NetworkReader = FunctionRef<std::unique_ptr<DecoderNetwork>(Weights&)>;

std::unique_ptr<Model> load_chat_model(const Checkpoint& checkpoint, const Device& device, NetworkReader read);

// Llama, Qwen2 and Qwen3.
std::unique_ptr<Model> load_llama(const Checkpoint& checkpoint, const Device& device, const Precisions& precisions);
std::unique_ptr<Model> load_smolvlm(const Checkpoint& checkpoint, const Device& device, const Precisions& precisions);

}  // namespace headrace::decoder
