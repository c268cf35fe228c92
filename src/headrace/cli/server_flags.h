#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "headrace/cli/command.h"

namespace headrace {

// Holds the arguments that follow `--` when a server is launched.
inline constexpr const char* kLaunchArgument = "launch-arg";

// What a job can be told about a server that takes the engine's place.
struct ServerFlags {
  std::string endpoint;
  std::string launch;
  std::string launch_command;
  std::vector<std::string> launch_arguments;
  int launch_port = 0;
  std::optional<double> launch_seconds;

  std::string api_key;
  int concurrency = 0;  // 0: found while running
  std::optional<int> in_flight_mib;
  std::optional<double> connect_seconds;
  std::optional<double> read_seconds;
  std::optional<double> outage_seconds;
  std::string media = "auto";
  std::string extra_body;

  std::vector<std::string> given;  // the names of all the shared flags that were set

  [[nodiscard]] bool launches() const { return !launch.empty() || !launch_command.empty(); }
  [[nodiscard]] bool used() const { return launches() || !endpoint.empty(); }
  [[nodiscard]] bool was_given(const std::string& name) const;

  // How many requests with media long rows may have in flight between them. Each holds a megabyte or more, so a server
  // does not get its widest window for them unless --concurrency asks for it.
  [[nodiscard]] int spare_media_requests(int usual) const;
};

FlagGroup server_flags(ServerFlags& flags);

// Throws UsageError for flags that make no sense together, and for those that only the engine or only a server heeds.
void check_server_flags(const ServerFlags& flags);

// Those that change results. Where the server is does not.
std::map<std::string, std::string> server_settings(const ServerFlags& flags);

// For anything that is shown or saved: the flags with no key, and no password in a URL.
std::vector<FlagValue> without_secrets(std::vector<FlagValue> flags);

}  // namespace headrace
