#include "headrace/remote/media_trials.h"

#include <algorithm>
#include <vector>

#include "headrace/base/log.h"
#include "headrace/remote/media_parts.h"
#include "headrace/remote/server_answers.h"

namespace headrace {
namespace {

std::string_view name_of(MediaWay way, bool video) {
  if (way == MediaWay::file) return "as file:// URLs";
  if (way == MediaWay::inlined) return "inline, as data: URLs";
  return video ? "as JPEG frames" : "inline, as JPEG";
}

[[noreturn]] void throw_files_barred(const Refused& refusal) {
  throw UsageError(
      "the server refuses file:// media ({}). Start it with --allowed-local-media-path and a folder that holds all of "
      "the input, or give --media inline.",
      refusal.what());
}

}  // namespace

void stop_if_files_are_barred(const Refused& refusal) {
  if (std::string_view(refusal.what()).find("media-path") != std::string_view::npos) throw_files_barred(refusal);
}

MediaTrials::Outcome MediaTrials::ask(std::string parts, const std::optional<JsonMember>& more,
                                      const std::stop_token& stop) const {
  add_text_part(parts, "Describe it.");
  JsonWriter body = link_.body();
  body.key("messages").append(R"([{"role":"user","content":[)").append(parts).append("]}]");
  body.add("max_tokens", 1);
  if (more) body.json(more->name, more->json);
  try {
    const EndpointAnswer answer =
        link_.post_and_wait({.route = "/chat/completions", .body = body.finish(), .stop = stop});
    return {.prompt_tokens = read_next_tokens(answer.body).prompt_tokens};
  } catch (const Refused& refusal) {
    return {.refusal = refusal};
  }
}

MediaTrials::Outcome MediaTrials::show(const std::string& url, bool video, const std::stop_token& stop) const {
  std::string parts;
  if (video) {
    add_video_part(parts, url, link_.kind, {.fps = 0, .max_frames = 0});
  } else {
    add_image_part(parts, url, false);
  }
  return ask(std::move(parts), std::nullopt, stop);
}

// Made-up media, where it can serve, keeps one bad clip from deciding for all the others.
MediaTrials::Outcome MediaTrials::try_way(MediaWay way, bool video, const std::filesystem::path& file,
                                          const std::stop_token& stop) const {
  if (way == MediaWay::file) return show(file_url(file), video, stop);
  const bool as_video = video && way == MediaWay::inlined;
  return show(as_video ? trial_video_url() : trial_image_url(), as_video, stop);
}

MediaWay MediaTrials::find_way(const std::vector<MediaWay>& ways, bool video, const std::filesystem::path& file,
                               const std::stop_token& stop) const {
  const int bare_tokens = ask({}, std::nullopt, stop).prompt_tokens;
  std::optional<MediaWay> ignored;
  Outcome outcome;
  for (const MediaWay way : ways) {
    outcome = try_way(way, video, file, stop);
    if (outcome.refusal) continue;
    if (outcome.prompt_tokens == 0 || outcome.prompt_tokens > bare_tokens) return way;
    if (!ignored) ignored = way;
  }
  const char* kind = video ? "videos" : "images";
  if (ignored) {
    log::warn("{} add no prompt tokens, so the server seems to ignore them. Check that its model can see.", kind);
    return *ignored;
  }
  if (ways.back() == MediaWay::file) {
    stop_if_files_are_barred(*outcome.refusal);
    if (outcome.refusal->status / 100 != 4) return MediaWay::file;  // this one file may be at fault
    const std::string url = data_url({.bytes = FileRange{.path = file}, .name = file.string()});
    if (!show(url, video, stop).refusal) throw_files_barred(*outcome.refusal);
    return MediaWay::file;
  }
  throw UsageError("the server takes no {} {} ({}). {}", kind, name_of(ways.back(), video), outcome.refusal->what(),
                   video && ways.back() != MediaWay::frames ? "Give --media frames." : "Serve a model that can see.");
}

MediaWay MediaTrials::way(bool video, const std::filesystem::path& file, const std::stop_token& stop) {
  const std::scoped_lock lock(mutex_);
  const std::pair key(video, !file.empty());
  if (const auto known = ways_.find(key); known != ways_.end()) return known->second;
  std::vector<MediaWay> ways = {asked_ == MediaWay::file && file.empty() ? MediaWay::inlined : asked_};
  if (asked_ == MediaWay::automatic) {
    ways = {MediaWay::file, MediaWay::inlined, MediaWay::frames};
    if (file.empty()) ways.erase(ways.begin());
    // It reads no absolute path and, in most builds, no video. Its refusals are 500s, which take seconds to retry.
    if (link_.kind == ServerKind::llama_cpp) ways = {MediaWay::frames};
  }
  const MediaWay found = find_way(ways, video, file, stop);
  const bool told =
      std::ranges::any_of(ways_, [&](const auto& way) { return way.first.first == video && way.second == found; });
  if (found != asked_ && !told) {
    log::info("{}{} go to the server {}.", video ? "Videos" : "Images",
              asked_ == MediaWay::file ? " that it cannot open by a path" : "", name_of(found, video));
  }
  return ways_[key] = found;
}

void MediaTrials::check_frames(const std::stop_token& stop) {
  const std::scoped_lock lock(mutex_);
  if (!frames_checked_) find_way({MediaWay::frames}, true, {}, stop);
  frames_checked_ = true;
}

bool MediaTrials::differ(const FrameChoice& few, const FrameChoice& many, const std::stop_token& stop) const {
  const auto tokens = [&](const FrameChoice& choice) {
    std::string parts;
    const std::optional<JsonMember> more = add_video_part(parts, trial_video_url(), link_.kind, choice);
    return ask(std::move(parts), more, stop).prompt_tokens;
  };
  const int fewer = tokens(few);
  return fewer > 0 && fewer < tokens(many);
}

// Servers pass over keys that they do not know, so only the count of tokens tells.
bool MediaTrials::heeds(const FrameChoice& choice, const std::stop_token& stop) {
  if (link_.kind == ServerKind::headrace) return true;
  const std::scoped_lock lock(mutex_);
  if (choice.fps > 0 && !heeds_rate_) {
    heeds_rate_ = differ({.fps = 0.5, .max_frames = 0}, {.fps = 3, .max_frames = 0}, stop);
  }
  if (choice.max_frames > 0 && !heeds_limit_) {
    heeds_limit_ = differ({.fps = 0, .max_frames = 2}, {.fps = 0, .max_frames = 12}, stop);
  }
  return (choice.fps == 0 || *heeds_rate_) && (choice.max_frames == 0 || *heeds_limit_);
}

}  // namespace headrace
