#include "headrace/tasks/visual_opener.h"

#include <algorithm>
#include <atomic>
#include <utility>

#include "headrace/base/error.h"
#include "headrace/base/log.h"

namespace headrace {
namespace {

// Stills are held at their full size until the model has made its small copies.
constexpr int64_t kMostMegapixels = 200;

class StoppableFrames final : public VideoReader {
 public:
  StoppableFrames(std::shared_ptr<VideoReader> frames, std::stop_token stop)
      : frames_(std::move(frames)), stop_(std::move(stop)) {}

  std::optional<Frame> next() override {
    if (stop_.stop_requested()) throw Cancelled();
    return frames_->next();
  }
  [[nodiscard]] double duration() const override { return frames_->duration(); }
  [[nodiscard]] int chosen() const override { return frames_->chosen(); }
  [[nodiscard]] const Media* file() const override { return frames_->file(); }
  [[nodiscard]] double film_seconds() const override { return frames_->film_seconds(); }
  [[nodiscard]] bool has_sound() const override { return frames_->has_sound(); }
  [[nodiscard]] FrameChoice choice() const override { return frames_->choice(); }
  void look_over() override { frames_->look_over(); }
  [[nodiscard]] const std::vector<double>& times() const override { return frames_->times(); }
  [[nodiscard]] bool damaged() const override { return frames_->damaged(); }

 private:
  std::shared_ptr<VideoReader> frames_;
  std::stop_token stop_;
};

}  // namespace

VisualOpener::VisualOpener(const FrameChoice& frames, std::stop_token stop, OpenVisual open)
    : frames_(frames), stop_(std::move(stop)), open_(std::move(open)) {}

MessagePart VisualOpener::open(const Media& media) {
  if (stop_.stop_requested()) throw Cancelled();
  const Visual visual = open_(media, frames_);
  if (visual.still) {
    pixels_ += int64_t{visual.still->width} * visual.still->height;
    if (pixels_ > kMostMegapixels * 1'000'000) {
      throw RowError("the images come to over {} megapixels. Send fewer or smaller ones.", kMostMegapixels);
    }
    return visual.still;
  }
  static std::atomic<bool> told = false;
  if (visual.video->has_sound() && !told.exchange(true)) {
    log::info("This model sees pictures only, so the sound of videos such as {} is not used.", media.name);
  }
  return std::make_shared<StoppableFrames>(videos_.emplace_back(visual.video), stop_);
}

bool VisualOpener::damaged() const { return std::ranges::any_of(videos_, &VideoReader::damaged); }

}  // namespace headrace
