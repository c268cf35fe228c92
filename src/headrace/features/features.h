#pragma once

#include <cstddef>
#include <vector>

namespace headrace {

// A network's input, in host memory: a row of values for each frame, or tokens.
struct Features {
  std::vector<float> values;
  int cols = 0;
  std::vector<int> tokens;
  int positions = 0;  // that the frames come to in the encoder, if fewer than it has

  [[nodiscard]] size_t rows() const { return cols > 0 ? values.size() / cols : tokens.size(); }
};

}  // namespace headrace
