#pragma once

#include "headrace/models/decoder/network.h"

namespace headrace::decoder {

// With its towers, or as gemma4_text without.
std::unique_ptr<Model> load_gemma4(const Checkpoint& checkpoint, const Device& device, const Precisions& precisions);

// These are called twice, by load_weights(). `width` is the decoder's.
std::unique_ptr<DecoderNetwork> read_gemma_decoder(const Checkpoint& checkpoint, Precision precision, Senses senses,
                                                   Weights& weights);
std::unique_ptr<Vision> read_gemma_vision(const Checkpoint& checkpoint, int width, Precision precision,
                                          Weights& weights);
std::unique_ptr<Hearing> read_gemma_hearing(const Checkpoint& checkpoint, int width, Precision precision,
                                            Weights& weights);

}  // namespace headrace::decoder
