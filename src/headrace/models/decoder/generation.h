#pragma once

#include <vector>

#include "headrace/checkpoint/checkpoint.h"
#include "headrace/models/search_settings.h"

namespace headrace::decoder {

// What a checkpoint asks of every search.
struct Generation {
  // The family's `own_ends` end an answer too.
  Generation(const Checkpoint& checkpoint, std::vector<int> own_ends, int vocabulary_size);

  int vocabulary;
  std::vector<int> ends;
  std::vector<int> banned;  // sorted
  float repetition_penalty = 1;
  SearchSettings settings;
};

}  // namespace headrace::decoder
