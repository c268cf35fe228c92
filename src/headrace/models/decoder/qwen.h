#pragma once

#include "headrace/models/model.h"

namespace headrace::decoder {

std::unique_ptr<Model> load_qwen3_vl(const Checkpoint& checkpoint, const Device& device, const Precisions& precisions);
// With its tower, or as qwen3_5_text without.
std::unique_ptr<Model> load_qwen3_5(const Checkpoint& checkpoint, const Device& device, const Precisions& precisions);

}  // namespace headrace::decoder
