#include "headrace/media/version.h"

extern "C" {
#include <libavutil/avutil.h>
}

namespace headrace {

std::string ffmpeg_version() { return av_version_info(); }

}  // namespace headrace
