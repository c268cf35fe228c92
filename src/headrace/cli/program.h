#pragma once

#include <string>
#include <vector>

namespace headrace {

// The whole headrace command, from its signal handlers to its exit status.
int run_program(const std::vector<std::string>& arguments);

}  // namespace headrace
