#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "headrace/models/decoder/picture_cache.h"
#include "headrace/models/decoder/vision.h"

namespace headrace::decoder {

// The most positions, whatever a config allows.
inline constexpr int kMostContext = 131'072;

struct Layer {
  Norm attention_norm;
  Linear qkv;
  std::optional<Norm> query_norm, key_norm;
  Linear attention_out;
  Norm mlp_norm;
  Linear gate_and_up, down;
};

struct Layers {
  Linear embedding;
  Table rotation;  // a row for each position of the context
  std::vector<Layer> layers;
  Activation gate = Activation::swish;
  Norm last_norm;
  Linear output;
  int key_heads = 0;
  std::unique_ptr<Vision> vision;  // null if it cannot see
};

// Llama, Qwen2 or Qwen3, as `config` says, with its tensors' names after `prefix`. `tied` is for the output layer.
Layers llama_layers(const Config& config, const std::string& prefix, bool tied, Precision precision, Weights& weights);

class DecoderNetwork final : public Network {
 public:
  explicit DecoderNetwork(Layers layers);

  [[nodiscard]] Needs needs() const override { return needs_; }
  [[nodiscard]] const Linear& output() const override { return layers_.output; }
  [[nodiscard]] int vocabulary() const { return layers_.output.outputs; }
  [[nodiscard]] const Vision* vision() const { return layers_.vision.get(); }

  // A picture is encoded by the step that reads it, and not at all if its pages are in the cache.
  void encode(Step& /*step*/, std::span<const Encoding> /*inputs*/) const override {}
  void decode(Step& step, const Batch& batch, std::span<LogitSummary> summaries) const override;

 private:
  void insert(Step& step, const PictureRun& run, const Tensor& x) const;

  Layers layers_;
  Needs needs_;
  mutable PictureCache seen_;
};

}  // namespace headrace::decoder
