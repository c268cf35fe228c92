#pragma once

#include <filesystem>
#include <map>
#include <mutex>
#include <optional>
#include <stop_token>
#include <string>
#include <utility>
#include <vector>

#include "headrace/features/picture.h"
#include "headrace/remote/server_link.h"

namespace headrace {

// Finds out how a server takes media, with requests for one token. Each question is asked once, in the calling thread,
// while other callers wait.
class MediaTrials {
 public:
  MediaTrials(const ServerLink& link, MediaWay asked) : link_(link), asked_(asked) {}

  // For media that could go whole, and as `file` too unless that is empty. Throws UsageError if the server takes it in
  // none of the ways that were asked for.
  MediaWay way(bool video, const std::filesystem::path& file, const std::stop_token& stop);

  // The same for a video that can go only as frames.
  void check_frames(const std::stop_token& stop);

  // Whether the choice changes what the server reads of a video.
  bool heeds(const FrameChoice& choice, const std::stop_token& stop);

 private:
  struct Outcome {
    int prompt_tokens = 0;  // 0 if the server does not count
    std::optional<Refused> refusal;
  };

  Outcome ask(std::string parts, const std::optional<JsonMember>& more, const std::stop_token& stop) const;
  Outcome show(const std::string& url, bool video, const std::stop_token& stop) const;
  Outcome try_way(MediaWay way, bool video, const std::filesystem::path& file, const std::stop_token& stop) const;
  MediaWay find_way(const std::vector<MediaWay>& ways, bool video, const std::filesystem::path& file,
                    const std::stop_token& stop) const;
  [[nodiscard]] bool differ(const FrameChoice& few, const FrameChoice& many, const std::stop_token& stop) const;

  const ServerLink& link_;
  MediaWay asked_;

  std::mutex mutex_;
  std::map<std::pair<bool, bool>, MediaWay> ways_;  // by whether it is a video, and whether it is a file
  bool frames_checked_ = false;
  std::optional<bool> heeds_rate_;
  std::optional<bool> heeds_limit_;
};

// Throws UsageError, naming the server's flag, if that is why it refused.
void stop_if_files_are_barred(const Refused& refusal);

}  // namespace headrace
