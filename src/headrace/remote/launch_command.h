#pragma once

#include <string>
#include <vector>

#include "headrace/base/process.h"
#include "headrace/remote/launcher.h"

namespace headrace {

// The command and the variables that start a server on that port. Throws UsageError for an engine that is not known.
ProcessOptions launch_command(const LaunchOptions& options, int port);

// The value of a flag among the user's arguments, as "--flag value" or "--flag=value"; empty for a switch. vLLM takes
// underscores for dashes, so this does too.
std::optional<std::string> flag_value(const std::vector<std::string>& arguments, std::string_view flag);

// The keys among a server's arguments, of which any may be a line for the shell: what follows a flag or a variable that
// is named for one, and what looks like a token of Hugging Face.
std::vector<std::string> secrets_among(const std::vector<std::string>& arguments);

// Those of the user's command and arguments, and the token that the server inherits.
std::vector<std::string> secrets_of_launch(const LaunchOptions& options);

}  // namespace headrace
