#include "headrace/tasks/visual_opener.h"

#include <algorithm>
#include <atomic>
#include <utility>

#include "headrace/base/error.h"
#include "headrace/base/log.h"
#include "headrace/media/audio_reader.h"
#include "headrace/models/request.h"

namespace headrace {
namespace {

// Stills are held at their full size until the model has made its small copies.
constexpr int64_t kMostMegapixels = 200;
// Sound is held whole too, and this much is 15,000 tokens for Gemma 4.
constexpr int64_t kMostMinutes = 10;
constexpr int64_t kMostSamples = kMostMinutes * 60 * kSampleRate;

class StoppableFrames final : public VideoReader {
 public:
  StoppableFrames(std::shared_ptr<VideoReader> frames, std::optional<Sound> sound, std::stop_token stop)
      : frames_(std::move(frames)), sound_(std::move(sound)), stop_(std::move(stop)) {}

  std::optional<Frame> next() override {
    if (stop_.stop_requested()) throw Cancelled();
    return frames_->next();
  }
  [[nodiscard]] double duration() const override { return frames_->duration(); }
  [[nodiscard]] int chosen() const override { return frames_->chosen(); }
  [[nodiscard]] const Media* file() const override { return frames_->file(); }
  [[nodiscard]] const Sound* sound() const override { return sound_ ? &*sound_ : nullptr; }
  [[nodiscard]] double film_seconds() const override { return frames_->film_seconds(); }
  [[nodiscard]] bool has_sound() const override { return frames_->has_sound(); }
  [[nodiscard]] FrameChoice choice() const override { return frames_->choice(); }
  void look_over() override { frames_->look_over(); }
  [[nodiscard]] const std::vector<double>& times() const override { return frames_->times(); }
  [[nodiscard]] bool damaged() const override { return frames_->damaged(); }

 private:
  std::shared_ptr<VideoReader> frames_;
  std::optional<Sound> sound_;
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
  if (visual.video->has_sound() && !frames_.sound && !frames_.muted && !told.exchange(true)) {
    log::info("This model sees pictures only, so the sound of videos such as {} is not used.", media.name);
  }
  std::optional<Sound> sound = visual.video->has_sound() && frames_.sound ? sound_track(media) : std::nullopt;
  return std::make_shared<StoppableFrames>(videos_.emplace_back(visual.video), std::move(sound), stop_);
}

MessagePart VisualOpener::listen(const Media& media) {
  auto sound = std::make_shared<const Sound>(read_sound(media));
  if (samples_ > kMostSamples) {
    throw RowError("with {}, the audio comes to over {} minutes. Send less at a time.", media.name, kMostMinutes);
  }
  return sound;
}

// The frames are of use without it.
std::optional<Sound> VisualOpener::sound_track(const Media& media) {
  Sound sound;
  try {
    sound = read_sound(media);
  } catch (const EndsEarlier&) {
    return std::nullopt;
  } catch (const RowError&) {
    lost_sound_ = true;
    return std::nullopt;
  }
  if (samples_ > kMostSamples) {
    throw RowError("with {}, the sound comes to over {} minutes. Cut the video shorter, or give --no-sound.",
                   media.name, kMostMinutes);
  }
  return sound.samples.empty() ? std::nullopt : std::optional(std::move(sound));
}

// It stops soon after the limit.
Sound VisualOpener::read_sound(const Media& media) {
  const std::unique_ptr<AudioReader> reader = open_audio(media, kSampleRate);
  Sound sound;
  std::vector<float> second(kSampleRate);
  for (size_t count = second.size(); count == second.size() && samples_ <= kMostSamples;) {
    if (stop_.stop_requested()) throw Cancelled();
    count = reader->read(second);
    sound.samples.insert(sound.samples.end(), second.data(), second.data() + count);
    samples_ += static_cast<int64_t>(count);
  }
  lost_sound_ |= reader->damaged();
  return sound;
}

bool VisualOpener::damaged() const { return lost_sound_ || std::ranges::any_of(videos_, &VideoReader::damaged); }

bool VisualOpener::left_sound_out() const {
  return !frames_.sound && !frames_.muted && std::ranges::any_of(videos_, &VideoReader::has_sound);
}

}  // namespace headrace
