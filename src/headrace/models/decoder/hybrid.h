#pragma once

#include "headrace/models/decoder/llama.h"

namespace headrace::decoder {

// Qwen3.5's decoder, in most of whose layers Gated DeltaNet takes the place of attention.
std::unique_ptr<DecoderNetwork> read_hybrid(const Config& config, const LlamaPlace& place, Precision precision,
                                            Senses senses, Weights& weights);

}  // namespace headrace::decoder
