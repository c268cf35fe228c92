#include "headrace/cli/profile.h"

#include <algorithm>
#include <fstream>

#include "headrace/base/ascii.h"
#include "headrace/base/error.h"
#include "headrace/cli/toml_file.h"

namespace headrace {
namespace {

// The parser recurses once for each part of a dotted key, so this also bounds its stack.
constexpr size_t kMaxTomlBytes = 16 << 10;

std::string spell(const toml::node& value, std::string_view key, const std::string& place) {
  if (const auto* text = value.as_string()) return text->get();
  if (const auto* integer = value.as_integer()) return fmt::to_string(integer->get());
  if (const auto* real = value.as_floating_point()) return fmt::to_string(real->get());
  if (const auto* boolean = value.as_boolean()) return fmt::to_string(boolean->get());
  throw UsageError("{} in {} must be one number, one text in quotes, true or false.", key, place);
}

}  // namespace

// Through a stream, so that a pipe such as <(...) is read too.
toml::table read_toml(const std::string& path, std::string_view noun, std::string_view flag) {
  std::ifstream file(path, std::ios::binary);
  std::string text(kMaxTomlBytes + 1, '\0');
  file.read(text.data(), std::ssize(text));
  if (file.good()) throw UsageError("{} is too large for a {}: the limit is {} bytes.", path, noun, kMaxTomlBytes);
  if (!file.eof()) throw UsageError("cannot read the {} \"{}\". Check the path after --{}.", noun, path, flag);
  text.resize(file.gcount());
  try {
    return toml::parse(text);
  } catch (const toml::parse_error& error) {
    throw UsageError("{} is not valid TOML in UTF-8, at line {}: {}. A line looks like: language = \"en\"", path,
                     error.source().begin.line, error.description());
  }
}

std::string flag_of_key(std::string_view key) {
  std::string flag = ascii_lower(key);
  std::ranges::replace(flag, '_', '-');
  return flag;
}

void add_entry(std::string_view key, const toml::node& value, const std::string& place,
               std::vector<ProfileEntry>& entries) {
  const std::string flag = flag_of_key(key);
  if (const auto twin = std::ranges::find(entries, flag, &ProfileEntry::flag); twin != entries.end()) {
    throw UsageError("{} sets both {} and {}. Keep one.", place, twin->key, key);
  }
  entries.push_back({.key = std::string(key), .flag = flag, .value = spell(value, key, place)});
}

std::vector<ProfileEntry> read_profile(const std::string& path) {
  std::vector<ProfileEntry> entries;
  for (const auto& [key, value] : read_toml(path, "profile", "profile")) {
    if (value.is_table()) {
      throw UsageError("{} has a table [{}]. Put its settings at the top of the file.", path, key.str());
    }
    add_entry(key.str(), value, path, entries);
  }
  return entries;
}

}  // namespace headrace
