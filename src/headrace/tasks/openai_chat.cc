#include "headrace/tasks/openai_chat.h"

#include <utility>

#include "headrace/tasks/media_resolver.h"

namespace headrace {
namespace {

template <class Action>
void with_each(ChatCall& call, const Action& action) {
  for (ChatMedia& media : call.media) {
    try {
      action(media);
    } catch (const RowError& error) {
      throw RowError("messages[{}].content[{}]: {}", media.message, media.part, error.what());
    }
  }
}

}  // namespace

FrameChoice ChatCall::frames(const Abilities& abilities) const {
  FrameChoice choice = abilities.frames.value_or(FrameChoice());
  choice.fps = fps.value_or(choice.fps);
  choice.max_frames = max_frames.value_or(choice.max_frames);
  choice.sound = sound_tracks.value_or(choice.sound);
  choice.muted |= sound_tracks == false;
  return choice;
}

void check_chat_call(const ChatCall& call, const Abilities& abilities) {
  if (!abilities.has_chat_format) {
    throw RowError("this is a base model, with no chat template, so it takes no messages. Use an instruct model.");
  }
  for (const ChatMedia& media : call.media) {
    if (media.sound ? abilities.hears : abilities.frames.has_value()) continue;
    const char* kind = media.video ? "a video" : "an image";
    throw RowError("messages[{}].content[{}] is {}, and this model {}.", media.message, media.part,
                   media.sound ? "audio" : kind, limit_of(abilities));
  }
  if (call.sound_tracks == true && !abilities.hears) {
    throw RowError("use_audio_in_video is true, and this model {}.", limit_of(abilities));
  }
}

void resolve_chat_media(ChatCall& call, const MediaAccess& access) {
  MediaResolver resolver(access);
  with_each(call, [&](ChatMedia& media) { media.media = resolver.resolve(std::exchange(media.url, {})); });
}

void open_chat_media(ChatCall& call, VisualOpener& opener) {
  with_each(call, [&](const ChatMedia& media) {
    MessagePart& part = call.request.messages[media.message].parts[media.part];
    part = media.sound ? opener.listen(media.media) : opener.open(media.media);
    if (is_video(part) && !media.video) throw RowError("{} is a video, so send it as a video_url.", media.media.name);
  });
}

}  // namespace headrace
