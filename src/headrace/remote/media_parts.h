#pragma once

// Images, videos and sounds as the parts of a chat message.

#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "headrace/base/media.h"
#include "headrace/features/picture.h"
#include "headrace/remote/server_link.h"

namespace headrace {

struct MediaFile {
  std::string_view type;  // such as "video/mp4"; empty for a format that servers seldom read
  uint64_t size = 0;
  std::filesystem::path path;  // with no links in it; empty unless it is a whole local file
};

// In 16 bits, of samples at kSampleRate.
std::string wav_of(std::span<const float> samples);

// These two throw RowError if it cannot be read.
MediaFile look_at(const Media& media);
std::string data_url(const Media& media);

std::string data_url(std::string_view type, std::string_view bytes);
std::string file_url(const std::filesystem::path& path);

// Each adds to the items of a JSON list, without its brackets. The URLs are those made above.
void add_text_part(std::string& parts, std::string_view text);
void add_image_part(std::string& parts, std::string_view url, bool tiles = true);
void add_sound_part(std::string& parts, const Sound& sound);
// In `choice`, 0 leaves a number to the server. Returns what the body needs besides, if anything.
std::optional<JsonMember> add_video_part(std::string& parts, std::string_view url, ServerKind server,
                                         const FrameChoice& choice);
// As JPEG images, each after its time, and then any sound.
void add_frame_parts(std::string& parts, Frames& video, bool tiles);

std::string jpeg_url(const Picture& still);

// Made up, to ask a server what it takes. The video has 16 frames in 4 s.
std::string trial_image_url();
std::string trial_video_url();

}  // namespace headrace
