#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <stop_token>
#include <vector>

#include "headrace/media/visual.h"
#include "headrace/models/chat.h"

namespace headrace {

using OpenVisual = std::function<Visual(const Media&, const FrameChoice&)>;

// Opens the media of one request, whose stills share a limit of pixels, and whose sounds one of time. Once a stop is
// requested, it and its videos throw Cancelled in place of decoding more. The log says once in a process that sound
// goes unheard.
class VisualOpener {
 public:
  VisualOpener(const FrameChoice& frames, std::stop_token stop, OpenVisual open = open_visual);

  // Throws RowError as open_visual() does, and past the limit.
  MessagePart open(const Media& media);
  // A recording, or just the sound track of a video.
  MessagePart listen(const Media& media);

  // In order. They stay open for as long as this lives.
  [[nodiscard]] const std::vector<std::shared_ptr<VideoReader>>& videos() const { return videos_; }
  // Whether any is, in what was read so far.
  [[nodiscard]] bool damaged() const;
  // Whether a video has a sound track that the model cannot use.
  [[nodiscard]] bool left_sound_out() const;

 private:
  std::optional<Sound> sound_track(const Media& media);
  Sound read_sound(const Media& media);

  FrameChoice frames_;
  std::stop_token stop_;
  OpenVisual open_;
  int64_t pixels_ = 0;
  int64_t samples_ = 0;
  bool lost_sound_ = false;
  std::vector<std::shared_ptr<VideoReader>> videos_;
};

inline bool is_video(const MessagePart& part) { return std::holds_alternative<std::shared_ptr<Frames>>(part); }

}  // namespace headrace
