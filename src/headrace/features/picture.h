#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "headrace/base/media.h"
#include "headrace/features/sound.h"

namespace headrace {

// Upright, in full-range RGB: rows from the top, three bytes a pixel, with no padding.
struct Picture {
  int width = 0;
  int height = 0;
  std::vector<uint8_t> rgb;
  std::shared_ptr<const Media> file = {};  // that a still was decoded from
};

struct Frame {
  Picture picture;
  double seconds = 0;  // when it is shown, from the start of the stretch that is read
};

// How a family's processor rounds the count of frames and their places.
enum class FrameRule : uint8_t {
  smolvlm,  // the nearest count, and the frames at or before even places. A long film's ends are left out
  qwen,     // the count rounded down, and the nearest frames
};

// Frames are spread evenly over a video: `fps` for each second, but no more than `max_frames`.
struct FrameChoice {
  double fps = 1;
  int max_frames = 64;
  // A frame is left out if no part of it differs from the last one shown by more than this share of full brightness.
  double skip_similar = 0;
  bool sound = false;  // whether the sound track goes with the frames
  bool muted = false;  // if not, whether that is the user's wish
  int min_frames = 1;  // unless `max_frames` or the video has fewer
  FrameRule rule = FrameRule::smolvlm;
};

// The chosen frames of a video. They come one at a time, so that only a model's small copies need to be kept.
class Frames {
 public:
  virtual ~Frames() = default;

  // There is at least one. Throws RowError if none can be decoded.
  virtual std::optional<Frame> next() = 0;
  // In seconds, of the stretch that is read. Final after the last frame.
  [[nodiscard]] virtual double duration() const = 0;
  // How many were chosen. Fewer may come.
  [[nodiscard]] virtual int chosen() const { return 1; }
  // Null unless they come from a file. A server that decodes video itself is sent this, and no frame is read.
  [[nodiscard]] virtual const Media* file() const { return nullptr; }
  // Of the same stretch. Null if it has none, or none was asked for.
  [[nodiscard]] virtual const Sound* sound() const { return nullptr; }
};

}  // namespace headrace
