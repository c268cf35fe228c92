#pragma once

#include "headrace/features/picture.h"

namespace headrace {

enum class Resampling : uint8_t { lanczos, bicubic };

// To the very bytes that torchvision gives for an 8-bit picture, with antialiasing.
Picture resized(const Picture& picture, int width, int height, Resampling resampling = Resampling::lanczos);

// The rectangle lies within the picture.
Picture cropped(const Picture& picture, int left, int top, int width, int height);

}  // namespace headrace
