#pragma once

#include <vector>

#include "headrace/checkpoint/config.h"
#include "headrace/models/network.h"

namespace headrace::decoder {

// Rotary positions. Each frequency follows one of three axes: time, and a picture's lines and columns. Text lies on the
// diagonal, so it turns alike whatever the axes.
class Rope {
 public:
  // `rope` holds the type and its parameters. The first `width` values of a head are turned.
  Rope(const Config& rope, int width, float usual_theta);
  // From a config's rope_scaling or rope_parameters. Unless `partial`, a partial_rotary_factor is refused.
  static Rope of(const Config& config, int head_size, bool partial = false);

  // For HeadOptions. In single precision throughout, as the models were trained.
  Tensor turns(Step& step, const Batch& batch) const;

 private:
  std::vector<float> frequencies_;
  std::vector<int> axes_;
};

}  // namespace headrace::decoder
