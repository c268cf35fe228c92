#include "headrace/cli/visual_flags.h"

#include "headrace/cli/load_engine.h"
#include "headrace/cli/setters.h"

namespace headrace {

FlagGroup visual_flags(VisualOptions& options) {
  constexpr double kLeastFps = 0.0001;
  constexpr double kMostFps = 1000;
  constexpr int kMostFrames = 4096;
  return {"Video and images",
          {
              {"fps", "N", "Frames to show for each second of video (the model's usual rate)",
               set_number(options.fps, kLeastFps, kMostFps)},
              {"max-frames", "N", "The most frames for one request, spread evenly (the model's usual limit)",
               set_number(options.max_frames, 1, kMostFrames)},
              {"max-pixels", "N", "The most pixels of a still or a frame, for Qwen (the model's usual limits)",
               set_number(options.max_pixels, 1 << 10, 1 << 24)},
              {"skip-similar", "SHARE",
               "Leave out frames that differ from the last by no more than this, such as 0.05 (0: none)",
               set_number(options.skip_similar, 0.0, 1.0)},
              {"no-tiles", "", "Show a still only as a whole, which is quicker and loses detail",
               set_switch(options.no_tiles)},
              {"no-sound", "", "Leave out a video's sound track, which a model that hears is otherwise given",
               set_switch(options.no_sound)},
          }};
}

void set_detail(const VisualOptions& options, ChatOptions& chat) {
  chat.tiles = !options.no_tiles;
  chat.max_pixels = options.max_pixels;
}

std::map<std::string, std::string> visual_settings(const VisualOptions& options) {
  return {{"fps", options.fps ? fmt::to_string(*options.fps) : ""},
          {"max_frames", options.max_frames ? fmt::to_string(*options.max_frames) : ""},
          {"max_pixels", options.max_pixels > 0 ? fmt::to_string(options.max_pixels) : ""},
          {"skip_similar", options.skip_similar > 0 ? fmt::to_string(options.skip_similar) : ""},
          {"no_tiles", options.no_tiles ? "true" : ""},
          {"no_sound", options.no_sound ? "true" : ""}};
}

FrameChoice frames_for(const VisualOptions& options, const Abilities& abilities) {
  if (!abilities.frames) {
    throw UsageError("this model cannot see videos or images. Choose one that can, such as --model {}.",
                     kDefaultVisionModel);
  }
  if (abilities.remote && options.max_pixels > 0) {
    throw UsageError("--max-pixels is for the built-in engine. Set a server's limit on it, or with --extra-body.");
  }
  if (abilities.remote && options.no_sound) {
    throw UsageError("a server reads a video's sound itself, so --no-sound is to be given to it.");
  }
  FrameChoice choice = *abilities.frames;
  choice.fps = options.fps.value_or(choice.fps);
  choice.max_frames = options.max_frames.value_or(choice.max_frames);
  choice.skip_similar = options.skip_similar;
  choice.sound &= !options.no_sound;
  choice.muted = options.no_sound;
  return choice;
}

void require_hearing(std::string_view needs, const Abilities& abilities) {
  if (abilities.hears) return;
  throw UsageError("{} needs a model that takes audio. Choose one, such as --model google/gemma-4-E2B-it.", needs);
}

}  // namespace headrace
