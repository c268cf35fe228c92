#pragma once

// The body of an OpenAI chat request, with vLLM's additions:
//
//   ChatCall call = read_chat_body(json, defaults);
//   check_chat_call(call, backend.abilities());
//   resolve_chat_media(call, access);
//   VisualOpener opener(call.frames(backend.abilities()), stop);
//   open_chat_media(call, opener);
//   const Reply reply = co_await backend.submit(call.request);
//
// Every fault of a body is a RowError that names the key.

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "headrace/models/request.h"
#include "headrace/tasks/media_access.h"
#include "headrace/tasks/visual_opener.h"

namespace headrace {

inline constexpr int kMostChoices = 16;
inline constexpr int kMostMediaParts = 32;

// An image, a video or a recording in a message.
struct ChatMedia {
  size_t message = 0;
  size_t part = 0;
  bool video = false;
  bool sound = false;
  std::string url;  // until it is resolved
  Media media;      // once it is
};

struct ChatCall {
  Request request;
  std::optional<std::string> model;
  int choices = 1;  // `n`
  bool stream = false;
  bool stream_usage = false;

  std::vector<ChatMedia> media;
  std::optional<double> fps;
  std::optional<int> max_frames;
  std::optional<bool> sound_tracks;

  // The body's choice, or else the model's.
  [[nodiscard]] FrameChoice frames(const Abilities& abilities) const;
};

// What the body leaves out is as in `defaults`. It touches no media: their parts of the messages are left empty.
ChatCall read_chat_body(std::string_view json, const RequestOptions& defaults);
void check_chat_call(const ChatCall& call, const Abilities& abilities);
// All that is fetched for one call counts against one limit of bytes and of time.
void resolve_chat_media(ChatCall& call, const MediaAccess& access);
// Each copy of a resolved call can be opened, and so submitted, once.
void open_chat_media(ChatCall& call, VisualOpener& opener);

}  // namespace headrace
