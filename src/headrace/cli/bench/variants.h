#pragma once

#include <string>
#include <vector>

#include "headrace/cli/profile.h"

namespace headrace {

// A scenario or a variant.
struct NamedFlags {
  std::string name;
  std::string description;
  std::vector<ProfileEntry> entries;
  std::vector<ProfileEntry> reference_entries;  // a variant's further flags for the run that it is compared with
};

// Without a file, or where it lists none, there is one of each, with no flags.
struct Variants {
  std::vector<NamedFlags> scenarios = {{.name = "default"}};
  std::vector<NamedFlags> variants = {{.name = "default", .description = "The flags as given"}};
};

// Throws UsageError, naming the key, unless each is the file's own or among `flags`.
Variants read_variants(const std::string& path, const std::vector<std::string>& flags);

}  // namespace headrace
