#pragma once

#include <vector>

namespace headrace {

// A recording that is part of a chat: mono, at 16 kHz.
struct Sound {
  std::vector<float> samples;
};

}  // namespace headrace
