#pragma once

// Pictures as files, for a server that decodes them again.

#include <span>
#include <string>

#include "headrace/features/picture.h"

namespace headrace {

// A picture with a longer edge than `longest_edge` is scaled down to it.
std::string jpeg_of(const Picture& picture, int longest_edge);

// There is at least one frame, and all have one size.
std::string mp4_of(std::span<const Picture> frames, int rate);

}  // namespace headrace
