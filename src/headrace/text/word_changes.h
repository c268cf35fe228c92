#pragma once

#include <array>
#include <string>
#include <string_view>
#include <vector>

namespace headrace {

struct TextStretch {
  std::string text;
  bool changed = false;

  bool operator==(const TextStretch&) const = default;
};

// Each text cut into stretches, with the fewest words marked that leave the two alike. A Chinese or Japanese character
// is a word. If the first and last changes lie thousands of words apart, all between them is marked.
std::array<std::vector<TextStretch>, 2> word_changes(std::string_view a, std::string_view b);

}  // namespace headrace
