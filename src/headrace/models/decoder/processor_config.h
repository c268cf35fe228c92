#pragma once

// For the readers of a tower's settings and of its processors'. They throw UsageError for what we do not implement.

#include <array>
#include <optional>
#include <string_view>

#include "headrace/checkpoint/config.h"
#include "headrace/features/resize.h"

namespace headrace::decoder {

void require(bool supported, const Config& config, std::string_view what);
// That `key` is absent, or has the only value that we implement.
void require_value(const Config& config, std::string_view key, double implemented);
int size_or(const Config& config, std::string_view key, int usual, int most);

// Transformers 5 saves each processor inside processor_config.json, and earlier releases in a file of its own.
std::optional<Config> nested_processor(const fs::path& folder, std::string_view section);
Config processor_config(const fs::path& folder, std::string_view section, std::string_view file);
// image_mean or image_std: for each colour, in steps of a byte.
std::array<float, 3> in_bytes(const Config& processor, std::string_view key);
// That it resizes with this filter and divides by 255.
void require_resize_and_rescale(const Config& processor, Resampling resampling);
// And that it normalises.
void require_plain_steps(const Config& processor, Resampling resampling);

}  // namespace headrace::decoder
