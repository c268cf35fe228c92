#pragma once

// How Marlin-2B is told from the Qwen3.5 that it was tuned from.

#include <string>
#include <string_view>
#include <vector>

#include "headrace/base/ascii.h"
#include "headrace/checkpoint/config.h"

namespace headrace {

inline bool is_marlin(const Config& config) {
  return config.find<std::vector<std::string>>("architectures") ==
         std::vector<std::string>{"MarlinForConditionalGeneration"};
}

// Of a server's model, only the name is known.
inline bool names_marlin(std::string_view model) { return ascii_lower(model).find("marlin-2b") != std::string::npos; }

}  // namespace headrace
