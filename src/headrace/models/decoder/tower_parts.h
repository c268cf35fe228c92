#pragma once

// What vision towers have in common.

#include <string>
#include <vector>

#include "headrace/checkpoint/weights.h"

namespace headrace::decoder {

// For each row, its patch, counted across and then down. Attention does not mind the order of rows. In this one, the
// patches of each token's square lie together, and only have to be joined.
std::vector<int> in_squares(int across, int down, int side);

// The kernels take heads whose size is a multiple of kWidthMultiple. Others, such as the 72 of larger towers, are
// filled up with zeros, which change no product.
struct TowerHeads {
  int count;
  int size;

  [[nodiscard]] int padded() const { return round_up(size, kWidthMultiple); }

  // End to end, `tensors` are the weights of the queries, keys and values, and then their biases.
  Linear read_qkv(Weights& weights, const std::vector<TensorName>& tensors, Precision precision) const;
  Linear read_out(Weights& weights, const std::string& module, Precision precision) const;
};

}  // namespace headrace::decoder
