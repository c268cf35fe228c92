#pragma once

#include <vector>

#include "headrace/checkpoint/weights.h"

namespace headrace::decoder {

// The layers of Gemma 4's audio tower.
class GemmaConformer {
 public:
  // `config` is the tower's. Throws UsageError for a setting that we do not implement.
  GemmaConformer(const Config& config, int width, Precision precision, Weights& weights);

  // In place.
  void apply(Step& step, const Tensor& x) const;

 private:
  struct Mlp {
    Norm norm, after;
    Linear up, down;
  };

  struct Layer {
    Mlp first, second;
    Norm attention_norm, after_attention;
    Linear queries, keys, values, attention_out;
    NearbyOptions nearby;
    Norm convolution_norm, after_filters;
    Linear convolution_in, convolution_out;
    Table filters;
    Norm last_norm;
  };

  void attend(Step& step, const Layer& layer, const Tensor& x) const;
  void convolve(Step& step, const Layer& layer, const Tensor& x) const;

  int heads_;
  Activation activation_;
  std::vector<Layer> layers_;
};

}  // namespace headrace::decoder
