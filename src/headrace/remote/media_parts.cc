#include "headrace/remote/media_parts.h"

#include <openssl/evp.h>

#include <algorithm>
#include <cstring>
#include <limits>

#include "headrace/media/byte_stream.h"
#include "headrace/media/encode.h"
#include "headrace/models/request.h"
#include "headrace/remote/http.h"

namespace headrace {
namespace {

// Models see a video's frames at well under this, and 64 frames of 4K would make a body of 70 MB.
constexpr int kLongestFrameEdge = 1024;
constexpr int kLongestJpegEdge = 65'000;
constexpr uint64_t kMostEncodedBytes = uint64_t{1} << 30;

std::string_view type_of(ByteStream& bytes) {
  std::string start = bytes.peek(0, 12);
  start.resize(12);
  if (start.starts_with("\xFF\xD8\xFF")) return "image/jpeg";
  if (start.starts_with("\x89PNG")) return "image/png";
  if (start.starts_with("\x1A\x45\xDF\xA3")) return "video/webm";
  if (start.starts_with("RIFF") && start.ends_with("AVI ")) return "video/x-msvideo";
  return start.substr(4, 4) == "ftyp" ? "video/mp4" : "";
}

std::string& next_part(std::string& parts) { return parts.empty() ? parts : parts += ','; }

// A bar that moves, so that no two frames are alike.
Picture trial_picture(int step) {
  constexpr int kSide = 128;
  Picture picture{.width = kSide, .height = kSide, .rgb = std::vector<uint8_t>(size_t{3} * kSide * kSide)};
  for (size_t at = 0; at < picture.rgb.size(); ++at) picture.rgb[at] = int(at / 3 % kSide / 8) == step ? 230 : 60;
  return picture;
}

}  // namespace

std::string wav_of(std::span<const float> samples) {
  const auto bytes = static_cast<uint32_t>(2 * samples.size());
  std::string wav = "RIFF";
  const auto put = [&](auto... numbers) { (wav.append(reinterpret_cast<const char*>(&numbers), sizeof numbers), ...); };
  put(bytes + 36);
  wav += "WAVEfmt ";
  put(uint32_t{16}, uint16_t{1}, uint16_t{1}, uint32_t{kSampleRate}, uint32_t{2 * kSampleRate}, uint16_t{2},
      uint16_t{16});
  wav += "data";
  put(bytes);
  wav.resize(wav.size() + bytes);
  for (char* at = wav.data() + wav.size() - bytes; const float sample : samples) {
    // Rounded by cutting off a positive number, which compilers turn into vector code.
    const float raised = std::min(65535.0F, std::max(0.0F, sample * 32768 + 32768.5F));
    const auto level = static_cast<int16_t>(static_cast<int>(raised) - 32768);
    std::memcpy(at, &level, sizeof level);
    at += sizeof level;
  }
  return wav;
}

MediaFile look_at(const Media& media) {
  ByteStream bytes(media);
  MediaFile file{.type = type_of(bytes), .size = bytes.size()};
  const auto* range = std::get_if<FileRange>(&media.bytes);
  if (std::error_code remote;
      range != nullptr && range->offset == 0 && fs::file_size(range->path, remote) == file.size) {
    file.path = fs::canonical(range->path, remote);
  }
  return file;
}

std::string data_url(const Media& media) {
  ByteStream bytes(media);
  if (bytes.size() > kMostEncodedBytes) throw RowError("{} is over 1 GiB, too large for a data: URL", media.name);
  const std::string_view type = type_of(bytes);
  const std::string whole = bytes.peek(0, bytes.size());
  bytes.check();
  return data_url(type.empty() ? "application/octet-stream" : type, whole);
}

std::string data_url(std::string_view type, std::string_view bytes) {
  std::string url = fmt::format("data:{};base64,", type);
  const size_t start = url.size();
  url.resize(start + (bytes.size() + 2) / 3 * 4 + 1);  // OpenSSL ends it with a zero
  EVP_EncodeBlock(reinterpret_cast<unsigned char*>(&url[start]), reinterpret_cast<const unsigned char*>(bytes.data()),
                  static_cast<int>(bytes.size()));
  url.pop_back();
  return url;
}

std::string file_url(const fs::path& path) {
  std::string url = "file://";
  for (const fs::path& name : path.relative_path()) url += '/' + url_escape(name.native());
  return url;
}

void add_text_part(std::string& parts, std::string_view text) {
  append_quoted(next_part(parts) += R"({"type":"text","text":)", text);
  parts += '}';
}

void add_image_part(std::string& parts, std::string_view url, bool tiles) {
  next_part(parts).append(R"({"type":"image_url","image_url":{"url":")").append(url);
  parts += tiles ? R"("}})" : R"(","detail":"low"}})";
}

void add_sound_part(std::string& parts, const Sound& sound) {
  const std::string url = data_url("", wav_of(sound.samples));
  next_part(parts).append(R"({"type":"input_audio","input_audio":{"format":"wav","data":")");
  parts.append(url, url.find(',') + 1).append(R"("}})");
}

std::optional<JsonMember> add_video_part(std::string& parts, std::string_view url, ServerKind server,
                                         const FrameChoice& choice) {
  const bool ours = server == ServerKind::headrace;
  const bool in_part = server == ServerKind::sglang;
  std::string numbers;
  if (choice.fps > 0) numbers += fmt::format(R"(,"fps":{})", choice.fps);
  if (choice.max_frames > 0) numbers += fmt::format(R"(,"max_frames":{})", choice.max_frames);
  // vLLM's loader for Qwen3-VL and its kin reads the name above, and its plain one reads this.
  if (choice.max_frames > 0 && !ours && !in_part) numbers += fmt::format(R"(,"num_frames":{})", choice.max_frames);
  next_part(parts).append(R"({"type":"video_url","video_url":{"url":")").append(url);
  parts.append("\"").append(in_part ? numbers : "").append("}}");
  if (in_part || numbers.empty()) return std::nullopt;
  const std::string object = '{' + numbers.substr(1) + '}';
  if (ours) return JsonMember{"mm_processor_kwargs", object};
  return JsonMember{"media_io_kwargs", R"({"video":)" + object + '}'};
}

void add_frame_parts(std::string& parts, Frames& video, bool tiles) {
  add_text_part(parts, fmt::format("These are frames of a video of {:.1f} seconds.", video.duration()));
  while (const std::optional<Frame> frame = video.next()) {
    add_text_part(parts, fmt::format("At {:.2f} seconds:", frame->seconds));
    add_image_part(parts, data_url("image/jpeg", jpeg_of(frame->picture, kLongestFrameEdge)), tiles);
  }
  if (video.sound() != nullptr) add_sound_part(parts, *video.sound());
}

std::string jpeg_url(const Picture& still) { return data_url("image/jpeg", jpeg_of(still, kLongestJpegEdge)); }

std::string trial_image_url() { return jpeg_url(trial_picture(0)); }

std::string trial_video_url() {
  constexpr int kFrames = 16;
  std::vector<Picture> frames(kFrames);
  for (int step = 0; step < kFrames; ++step) frames[step] = trial_picture(step);
  return data_url("video/mp4", mp4_of(frames, 4));
}

}  // namespace headrace
