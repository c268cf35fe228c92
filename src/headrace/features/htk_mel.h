#pragma once

#include <span>

#include "headrace/features/features.h"
#include "headrace/features/mel_bank.h"

namespace headrace {

// Gemma 4's spectrogram of 16 kHz audio: logarithms of magnitudes on HTK's mel scale. Safe from several threads.
class HtkMel {
 public:
  explicit HtkMel(int bins);

  // Only the frames that end within the samples, which may be none.
  [[nodiscard]] Features compute(std::span<const float> samples) const;

 private:
  MelBank bank_;
};

}  // namespace headrace
