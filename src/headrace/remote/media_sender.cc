#include "headrace/remote/media_sender.h"

#include <algorithm>

#include "headrace/base/log.h"
#include "headrace/media/visual.h"
#include "headrace/remote/media_parts.h"

namespace headrace {
namespace {

// In base64 it stays under the 100 MiB that our own server takes. SGLang opens no larger file either.
constexpr uint64_t kMostInlineBytes = uint64_t{64} << 20;

bool is_stretch(const VideoReader& video) {
  return video.file()->offset_seconds > 0 || video.duration() < video.film_seconds();
}

}  // namespace

std::filesystem::path MediaSender::if_served(const std::filesystem::path& file) const {
  const bool under_root = !root_ || (!root_->empty() && std::ranges::mismatch(*root_, file).in1 == root_->end());
  return under_root ? file : std::filesystem::path();
}

void MediaSender::tell_once(const std::string& line) {
  const std::scoped_lock lock(mutex_);
  if (told_.insert(line).second) log::line(line);
}

std::string MediaSender::still_url(const Picture& still, const std::stop_token& stop, SentMedia& sent) {
  const MediaFile file = still.file ? look_at(*still.file) : MediaFile();
  const bool plain = file.type.starts_with("image/");
  const MediaWay way = trials_.way(false, plain ? if_served(file.path) : "", stop);
  sent.files |= way == MediaWay::file;
  if (way == MediaWay::file) return file_url(file.path);
  return way == MediaWay::inlined && plain && file.size <= kMostInlineBytes ? data_url(*still.file) : jpeg_url(still);
}

MediaSender::Whole MediaSender::video_url(VideoReader* video, const std::stop_token& stop, SentMedia& sent) {
  if (asked_ == MediaWay::frames) return {};
  if (video == nullptr || video->file() == nullptr || is_stretch(*video)) return {.why_not = "only part of a file"};
  const MediaFile file = look_at(*video->file());
  if (!file.type.starts_with("video/")) return {.why_not = "not MP4, MOV, Matroska, WebM or AVI"};
  const MediaWay way = trials_.way(true, if_served(file.path), stop);
  if (way == MediaWay::frames) return {};

  const FrameChoice choice = video->choice();
  if (choice.skip_similar > 0 || !trials_.heeds(choice, stop)) {
    const char* flags = choice.skip_similar > 0 ? "--skip-similar" : "--fps or --max-frames";
    const bool needs_trust = link_.kind == ServerKind::vllm && choice.skip_similar == 0;
    const char* hint = needs_trust ? " vLLM may, if it is started with --trust-request-mm-kwargs." : "";
    if (asked_ != MediaWay::automatic) {
      throw UsageError("the server does not heed {}. Give --media frames.{}", flags, hint);
    }
    tell_once(fmt::format("The server does not heed {}, so videos go as JPEG frames.{}", flags, hint));
    return {};
  }
  const bool capped = way == MediaWay::inlined || link_.kind == ServerKind::sglang;
  if (capped && file.size > kMostInlineBytes) return {.why_not = "over 64 MiB"};
  if (link_.kind == ServerKind::vllm && choice.fps > 0 && choice.max_frames == 0) {
    tell_once("For many models vLLM reads at most 32 frames of a video, unless --max-frames allows more.");
  }
  video->look_over();
  sent.files |= way == MediaWay::file;
  return {.url = way == MediaWay::file ? file_url(file.path) : data_url(*video->file())};
}

void MediaSender::add(std::string& parts, const MessagePart& media, const Request& request, SentMedia& sent) {
  if (const auto* text = std::get_if<std::string>(&media)) return add_text_part(parts, *text);
  link_.client->wait_for_room(request.stop);
  if (const auto* sound = std::get_if<std::shared_ptr<const Sound>>(&media)) return add_sound_part(parts, **sound);
  const bool tiles = request.options.chat.tiles;
  if (const auto* still = std::get_if<std::shared_ptr<const Picture>>(&media)) {
    return add_image_part(parts, still_url(**still, request.stop, sent), tiles);
  }
  Frames& frames = *std::get<std::shared_ptr<Frames>>(media);
  auto* video = dynamic_cast<VideoReader*>(&frames);
  const Whole whole = video_url(video, request.stop, sent);
  if (!whole.url.empty()) {
    sent.more = add_video_part(parts, whole.url, link_.kind, video->choice());
    return;
  }
  if (asked_ == MediaWay::frames) trials_.check_frames(request.stop);
  if (!whole.why_not.empty()) {
    trials_.check_frames(request.stop);
    tell_once(fmt::format("Videos that are {} go to the server as JPEG frames.", whole.why_not));
  }
  // Our own server would otherwise cut each frame into tiles, as it does a still.
  add_frame_parts(parts, frames, tiles && link_.kind != ServerKind::headrace);
}

std::string MediaSender::whole_url(const MessagePart& media, const Request& request, SentMedia& sent) {
  link_.client->wait_for_room(request.stop);
  const auto* still = std::get_if<std::shared_ptr<const Picture>>(&media);
  if (still != nullptr) return still_url(**still, request.stop, sent);
  const auto* sound = std::get_if<std::shared_ptr<const Sound>>(&media);
  if (sound != nullptr) return data_url("audio/wav", wav_of((*sound)->samples));
  Whole whole =
      video_url(dynamic_cast<VideoReader*>(std::get<std::shared_ptr<Frames>>(media).get()), request.stop, sent);
  if (!whole.why_not.empty()) throw RowError("a video that is {} cannot be sent to /v1/decide", whole.why_not);
  if (whole.url.empty()) throw UsageError("/v1/decide takes no frames. Leave out --media.");
  return std::move(whole.url);
}

}  // namespace headrace
