#pragma once

// Times the decoding of shards. Each worker takes a whole shard at a time, and a loose file is a shard of one sample.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "headrace/corpus/input/listing.h"
#include "headrace/features/picture.h"

namespace headrace {

enum class DecodedMedia : uint8_t {
  either,  // the pictures of a film that has any, and otherwise sound
  audio,
  video,
};

MediaKind kind_of(DecodedMedia media);

struct DecodeOptions {
  DecodedMedia media = DecodedMedia::either;
  FrameChoice frames;
  bool cold = false;
};

struct Decoded {
  int64_t samples = 0;
  int64_t damaged = 0;  // of those
  int64_t failed = 0;
  std::string first_error;
  double audio_seconds = 0;
  double video_seconds = 0;
  int64_t frames = 0;

  Decoded& operator+=(const Decoded& more);
};

struct DecodeRun {
  Decoded decoded;
  double seconds = 0;
  std::optional<double> cached_share;  // of the shards' bytes when it began, if that is known
};

// First puts the shards in the page cache, or if `cold` drops them from it. Throws Cancelled once
// DeferredInterrupt::requested().
DecodeRun time_decoding(const std::vector<Entry>& shards, int workers, const DecodeOptions& options);

// Decodes one sample, so that no timing pays for loading the decoder's code.
void warm_decoder(const Entry& shard, const DecodeOptions& options);

}  // namespace headrace
