#pragma once

#include <vector>

#include "headrace/checkpoint/weights.h"
#include "headrace/features/picture.h"

namespace headrace::decoder {

// Gemma 4's vision tower, and the layer that turns squares of its patches into the decoder's rows.
class GemmaTower {
 public:
  // `config` is the tower's. Throws UsageError for a setting that we do not implement.
  GemmaTower(const Config& config, int decoder_width, Precision precision, Weights& weights);

  [[nodiscard]] int patch() const { return patch_; }  // in pixels
  [[nodiscard]] int pool() const { return pool_; }    // a square of this many patches across becomes one token
  [[nodiscard]] int most_patches_across() const { return positions_.rows / 2; }

  // The picture's sides are whole squares.
  Tensor encode(Step& step, const Picture& picture) const;

 private:
  struct Layer {
    Norm attention_norm, query_norm, key_norm, after_attention, mlp_norm, after_mlp;
    Linear queries, keys, values, attention_out, gate_and_up, down;
  };

  // For each row, its patch's.
  struct Places {
    std::vector<int> columns, lines;
  };

  [[nodiscard]] Places places_in(const Picture& picture) const;
  Tensor embed(Step& step, const Picture& picture, const Places& places) const;
  Tensor turns_for(Step& step, std::span<const int> coordinates) const;

  int patch_;
  int pool_;
  int heads_;
  int head_size_;
  float theta_;
  Activation gate_;
  Precision precision_;

  Linear embedding_;
  Table positions_;  // those of columns, and then those of lines
  std::vector<Layer> layers_;
  Norm value_norm_, pooled_norm_;
  Linear projection_;
};

}  // namespace headrace::decoder
