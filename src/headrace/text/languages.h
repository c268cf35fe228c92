#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace headrace {

// Whisper's code for a language, given a code, a locale or an English name in any letter case:
// "en", "eng", "en-US" and "English" all give "en". A given checkpoint may still lack the language.
std::optional<std::string> whisper_language_code(std::string_view code_or_name);

// Its English name, or nothing.
std::string_view whisper_language_name(std::string_view code_or_name);

// For an error message: up to three languages that `typed` could be a slip for, each as "German (de)".
std::vector<std::string> nearest_whisper_languages(std::string_view typed);

}  // namespace headrace
