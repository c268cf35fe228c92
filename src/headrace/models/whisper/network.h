#pragma once

#include <string>
#include <utility>
#include <vector>

#include "headrace/checkpoint/weights.h"
#include "headrace/models/model.h"

namespace headrace::whisper {

// The encoder sees up to 30 s, and gives a position for every 20 ms.
inline constexpr int kEncoderPositions = 1500;
inline constexpr double kSecondsPerPosition = 0.02;

struct StackShape {
  int layers = 0;
  int heads = 0;
  int hidden = 0;
};

struct Shape {
  explicit Shape(const Checkpoint& checkpoint);

  int mel_bins;
  int width;
  int vocabulary;
  int positions;
  StackShape encoder;
  StackShape decoder;
  bool tied_output;
  std::vector<std::pair<int, int>> alignment_heads;  // layer and head: those whose attention follows the speech
};

class WhisperNetwork final : public Network {
 public:
  WhisperNetwork(Shape shape, const Precisions& precisions, const Device& device, Weights& weights);

  [[nodiscard]] Needs needs() const override;

  [[nodiscard]] const Linear& output() const override { return output_; }

  void encode(Step& step, std::span<const Encoding> inputs) const override;
  void decode(Step& step, const Batch& batch, std::span<LogitSummary> summaries) const override;

 private:
  // What encoder and decoder layers have in common.
  struct Layer {
    Layer(Weights& weights, const std::string& name, int width, int hidden, Precision precision);
    void feed_forward(Step& step, const Tensor& x) const;

    Norm attention_norm, mlp_norm;
    Linear qkv, attention_out, up, down;
  };
  struct DecoderLayer : Layer {
    Norm cross_norm;
    Linear cross_query, cross_keys_and_values, cross_out;
  };

  void add_stem(Step& step, const Features& input, const Tensor& x) const;
  void encode_window(Step& step, const Features& input, std::byte* context) const;
  [[nodiscard]] Memory memory_of(std::byte* context, int layer) const;
  void trace(Step& step, const Batch& batch, const Tensor& queries, int layer) const;

  Shape shape_;
  Precision encoder_precision_;
  MemoryShape memory_shape_;
  size_t memory_bytes_;

  Linear first_convolution_, second_convolution_;
  Table encoder_positions_;
  std::vector<Layer> encoder_;
  Norm encoder_norm_;

  Linear embedding_, output_;
  Table decoder_positions_;
  std::vector<DecoderLayer> decoder_;
  Norm decoder_norm_;
};

}  // namespace headrace::whisper
