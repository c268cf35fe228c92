#pragma once

#include <map>
#include <optional>
#include <string>

#include "headrace/cli/command.h"
#include "headrace/models/request.h"

namespace headrace {

// How videos and images are shown to a model.
struct VisualOptions {
  std::optional<double> fps;  // these two are the model's own if absent
  std::optional<int> max_frames;
  int max_pixels = 0;
  double skip_similar = 0;
  bool no_tiles = false;
  bool no_sound = false;
};

FlagGroup visual_flags(VisualOptions& options);

void set_detail(const VisualOptions& options, ChatOptions& chat);

// For the job record.
std::map<std::string, std::string> visual_settings(const VisualOptions& options);

// Throws UsageError if the model cannot see.
FrameChoice frames_for(const VisualOptions& options, const Abilities& abilities);

// Throws UsageError, with what `needs` it, if the model cannot hear.
void require_hearing(std::string_view needs, const Abilities& abilities);

// For JobPlan::most_rows. A prepared frame takes 0.8 MB and keeps a core busy for about a second, so more would only
// hold memory.
constexpr int most_visual_rows(int threads) { return 2 * threads; }

}  // namespace headrace
