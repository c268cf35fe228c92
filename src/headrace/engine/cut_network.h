#pragma once

#include <memory>

#include "headrace/models/model.h"
#include "headrace/models/vocabulary_cut.h"

namespace headrace {

// The model's network with a smaller output layer. Tokens keep their ids and their logits, and the rest are impossible.
// Null if nothing would be cut.
std::unique_ptr<Network> cut_vocabulary(const Model& model, const Device& device, const VocabularyCut& cut);

}  // namespace headrace
