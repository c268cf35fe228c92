#pragma once

#include <string>

namespace headrace {

std::string ffmpeg_version();

}  // namespace headrace
