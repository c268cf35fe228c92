#pragma once

// Video and image files:
//
//   const Visual visual = open_visual(media, {.fps = 1, .max_frames = 64});
//   while (auto frame = visual.video->next()) show(frame->picture);

#include <memory>
#include <vector>

#include "headrace/base/error.h"
#include "headrace/base/media.h"
#include "headrace/features/picture.h"

namespace headrace {

// The file can be read, but not one picture of it, or of the stretch that was asked for, can be decoded.
class Undecodable : public RowError {
 public:
  using RowError::RowError;
};

// The frames of the stretch that Media::offset_seconds and duration_seconds mark, or of the whole film.
class VideoReader : public Frames {
 public:
  // Of the whole film, however short the stretch.
  [[nodiscard]] virtual double film_seconds() const = 0;
  [[nodiscard]] virtual bool has_sound() const = 0;

  // As it was asked for.
  [[nodiscard]] virtual FrameChoice choice() const { return {}; }
  // In place of next(), for a video that goes elsewhere whole. It decodes the first frame and the last, so that it
  // throws Undecodable as next() would, and damaged() knows of the ends.
  virtual void look_over() {}

  // These two cover what was read so far.

  // The frames' presentation times, on the film's clock.
  [[nodiscard]] virtual const std::vector<double>& times() const = 0;
  // Whether frames that the file promises are missing or cannot be decoded.
  [[nodiscard]] virtual bool damaged() const = 0;
};

// One of the two is set.
struct Visual {
  std::shared_ptr<const Picture> still;
  std::shared_ptr<VideoReader> video;
};

// An image file gives a still. A video gives a reader, even if it has one frame. Throws RowError for anything else.
// A rate or a limit of 0 stands for the default one.
Visual open_visual(const Media& media, const FrameChoice& choice);

}  // namespace headrace
