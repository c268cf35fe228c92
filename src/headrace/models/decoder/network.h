#pragma once

#include <utility>

#include "headrace/models/decoder/media_cache.h"
#include "headrace/models/decoder/senses.h"

namespace headrace::decoder {

// The most positions, whatever a config allows.
inline constexpr int kMostContext = 131'072;

// What every family of decoders has around its layers.
class DecoderNetwork : public Network {
 public:
  explicit DecoderNetwork(Senses senses) : senses_(std::move(senses)) {}

  [[nodiscard]] int vocabulary() const { return output().outputs; }
  [[nodiscard]] const Senses& senses() const { return senses_; }

  // Media is encoded by the step that reads it, and not at all if its pages are in the cache.
  void encode(Step& /*step*/, std::span<const Encoding> /*inputs*/) const final {}

 protected:
  // Puts the towers' rows in their places in `x`. Returns, for each of the batch's media, what goes to the deep layers.
  std::vector<Tensor> insert_media(Step& step, const Batch& batch, const Tensor& x) const;
  // Called after each layer, with what insert_media() returned.
  static void add_deep_media(Step& step, const Batch& batch, std::span<const Tensor> deep, int layer, const Tensor& x);

 private:
  Tensor encoding_of(Step& step, const MediaRun& run) const;

  Senses senses_;
  mutable MediaCache seen_;
};

}  // namespace headrace::decoder
