#pragma once

#include <functional>
#include <string_view>

namespace headrace {

// Tells whether a text has no letters but those that the language is written in. Latin ones without accents pass in
// any language, for the sake of names and units. Empty if that is not a language. Uses ICU.
std::function<bool(std::string_view)> script_test(std::string_view language);

}  // namespace headrace
