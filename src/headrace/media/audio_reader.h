#pragma once

#include <cstddef>
#include <memory>
#include <span>

#include "headrace/base/error.h"
#include "headrace/base/media.h"

namespace headrace {

// The recording ends before the stretch that was asked for.
class EndsEarlier : public RowError {
 public:
  using RowError::RowError;
};

// Streams a recording as mono samples in [-1, 1] at one rate, in memory that does not grow with its length.
class AudioReader {
 public:
  virtual ~AudioReader() = default;

  // Fills `out`, and returns fewer samples only at the end. Throws RowError if nothing of the file can be decoded.
  virtual size_t read(std::span<float> out) = 0;

  // Whether part of the file was lost to damage so far.
  [[nodiscard]] virtual bool damaged() const = 0;

  // Roughly how much of the recording has been read, from 0 to 1.
  [[nodiscard]] virtual double share_read() const = 0;
};

// Throws RowError for a file that is missing, empty, not media, or without a sound track.
std::unique_ptr<AudioReader> open_audio(const Media& media, int sample_rate);

}  // namespace headrace
