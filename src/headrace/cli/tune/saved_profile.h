#pragma once

#include <string>
#include <vector>

#include "headrace/cli/jobs.h"

namespace headrace {

// Throws UsageError if the call's flags could not be saved there, or if that would replace a file that it reads.
void check_profile_path(const std::string& path, const JobCall& call, const std::string& labels);

// The call's flags as --profile reads them, but for those that pick rows or hold a secret.
void save_profile(const std::string& path, const JobCall& call, const std::vector<std::string>& comments);

}  // namespace headrace
