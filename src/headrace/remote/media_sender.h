#pragma once

#include <filesystem>
#include <mutex>
#include <optional>
#include <set>
#include <string>

#include "headrace/models/request.h"
#include "headrace/remote/media_trials.h"

namespace headrace {

class VideoReader;

// What a request's media asks of the rest of it.
struct SentMedia {
  std::optional<JsonMember> more;  // for the body
  bool files = false;              // some went as file://
};

// Puts each image and video into a request in the best way that the server takes. Safe from any thread but the
// client's.
class MediaSender {
 public:
  // With `root`, only files under it go as file://, and with an empty one none do.
  MediaSender(const ServerLink& link, MediaWay asked, std::optional<std::filesystem::path> root)
      : link_(link), asked_(asked), root_(std::move(root)), trials_(link, asked) {}

  // Adds a part of any kind to the items of a message's content.
  void add(std::string& parts, const MessagePart& media, const Request& request, SentMedia& sent);

  // For /decide, which takes no frames and no choice of them.
  std::string whole_url(const MessagePart& media, const Request& request, SentMedia& sent);

 private:
  struct Whole {
    std::string url;           // empty if it is to go as frames
    std::string_view why_not;  // if that is down to the video: words that follow "it is"
  };

  std::string still_url(const Picture& still, const std::stop_token& stop, SentMedia& sent);
  Whole video_url(VideoReader* video, const std::stop_token& stop, SentMedia& sent);
  [[nodiscard]] std::filesystem::path if_served(const std::filesystem::path& file) const;
  void tell_once(const std::string& line);

  const ServerLink& link_;
  MediaWay asked_;
  std::optional<std::filesystem::path> root_;
  MediaTrials trials_;
  std::mutex mutex_;
  std::set<std::string> told_;
};

}  // namespace headrace
