#pragma once

// What profiles and files of variants share. Every fault is a UsageError that names the file.

#include <toml++/toml.h>

#include <string>
#include <string_view>
#include <vector>

#include "headrace/cli/profile.h"

namespace headrace {

// `noun` is what messages call the file, and `flag` is what named it.
toml::table read_toml(const std::string& path, std::string_view noun, std::string_view flag);

// In lower case, with hyphens for underscores.
std::string flag_of_key(std::string_view key);

// `place` names the file, or the part of it, for messages.
void add_entry(std::string_view key, const toml::node& value, const std::string& place,
               std::vector<ProfileEntry>& entries);

}  // namespace headrace
