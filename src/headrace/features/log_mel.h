#pragma once

#include <span>

#include "headrace/features/features.h"
#include "headrace/features/mel_bank.h"

namespace headrace {

// Whisper's log-mel spectrogram of 16 kHz audio. Safe from several threads.
class LogMel {
 public:
  static constexpr int kHop = MelBank::kHop;

  explicit LogMel(int bins);

  // `samples` are padded with silence to frames * kHop.
  [[nodiscard]] Features compute(std::span<const float> samples, int frames) const;

 private:
  MelBank bank_;
};

}  // namespace headrace
