#pragma once

#include <vector>

#include "headrace/checkpoint/weights.h"
#include "headrace/models/decoder/qwen_settings.h"
#include "headrace/models/decoder/tower_parts.h"

namespace headrace::decoder {

// The tower of Qwen3-VL and Qwen3.5, which takes pictures of any size.
class QwenTower {
 public:
  QwenTower(const QwenSettings& settings, Precision precision, Weights& weights);

  // As Vision::encode(). The pictures are of one size, in whole tokens. The last stands for any that a patch lacks.
  Tensor encode(Step& step, std::span<const Picture> pictures) const;

 private:
  struct Layer {
    Norm attention_norm, mlp_norm;
    Linear qkv, attention_out, up, down;
  };
  // Turns a square of patches into one of the decoder's rows.
  struct Merger {
    Norm norm;
    Linear up, down;
  };
  struct Grid {
    int across;
    int down;
    std::vector<int> order;  // see in_squares()
  };

  [[nodiscard]] std::vector<float> patches_of(std::span<const Picture> pictures, std::span<const int> patches) const;
  [[nodiscard]] std::vector<WeightedRow> places_in_table(const Grid& grid) const;
  [[nodiscard]] std::vector<float> turns_of(const Grid& grid) const;
  void merge(Step& step, const Merger& merger, const Norm* joined_norm, const Tensor& x, const Tensor& out) const;

  QwenSettings settings_;
  Precision precision_;
  TowerHeads heads_;

  Linear embedding_;
  Table positions_;
  std::vector<Layer> layers_;
  Merger merger_;
  std::vector<Merger> deep_mergers_;
};

}  // namespace headrace::decoder
