#include "headrace/cli/server_options.h"

#include <algorithm>
#include <filesystem>

#include "headrace/base/socket.h"
#include "headrace/base/system.h"
#include "headrace/remote/http.h"
#include "headrace/remote/launch_command.h"

namespace headrace {
namespace {

namespace fs = std::filesystem;

// Many have OPENAI_API_KEY set for good, and it would let any host that gets it spend their money.
std::string api_key(const ServerFlags& flags) {
  if (!flags.api_key.empty()) return flags.api_key;
  if (const std::optional<std::string> passed = flag_value(flags.launch_arguments, "--api-key")) return *passed;
  if (const std::optional<std::string> ours = environment("HEADRACE_API_KEY")) return *ours;
  if (flags.launches()) return "";
  const std::string origin = url_origin(flags.endpoint);
  const bool meant = origin == "https://api.openai.com" || is_loopback(origin.substr(origin.find("//") + 2)) ||
                     origin == url_origin(environment("OPENAI_BASE_URL").value_or(""));
  return meant ? environment("OPENAI_API_KEY").value_or("") : "";
}

// The deepest that holds every local input. It is empty if that is the root, which no server should be opened to.
fs::path media_folder(const std::vector<std::string>& inputs) {
  std::optional<fs::path> common;
  std::error_code error;
  for (const std::string& input : inputs) {
    if (input == "-" || input.find("://") != std::string::npos) continue;
    fs::path folder = fs::absolute(input, error);
    while (folder.has_relative_path() && !fs::is_directory(folder, error)) folder = folder.parent_path();
    folder = fs::canonical(folder, error);
    if (!common) common = folder;
    while (std::ranges::mismatch(*common, folder).in1 != common->end() && common->has_relative_path()) {
      common = common->parent_path();
    }
  }
  return common && common->has_relative_path() ? *common : fs::path();
}

LaunchOptions launch_options(const ServerFlags& flags, const ServerOptions& server, const JobPlan& plan) {
  LaunchOptions launch{.engine = flags.launch,
                       .model = server.model,
                       .extra_arguments = flags.launch_arguments,
                       .port = flags.launch_port,
                       .api_key = server.endpoint.api_key};
  if (!flags.launch_command.empty()) {
    launch.command = {"sh", "-c", flags.launch_command + (flags.launch_arguments.empty() ? "" : R"( "$@")"), "sh"};
  }
  const bool by_path = server.media == MediaWay::automatic || server.media == MediaWay::file;
  if (server.sees && by_path) launch.media_folder = media_folder(plan.inputs);
  launch.boot_seconds = flags.launch_seconds.value_or(launch.boot_seconds);
  if (server.kind == RequestKind::speech) launch.ready_route = "/audio/transcriptions";
  return launch;
}

}  // namespace

ServerOptions server_options(const JobOptions& options, const JobPlan& plan) {
  const ServerFlags& flags = options.server;
  ServerOptions server{.endpoint = {.url = flags.endpoint, .api_key = api_key(flags), .concurrency = flags.concurrency},
                       .model = flags.was_given("model") ? options.model : "",
                       .sees = plan.most_rows != nullptr};
  EndpointOptions& endpoint = server.endpoint;
  if (flags.in_flight_mib) endpoint.max_bytes = static_cast<size_t>(*flags.in_flight_mib) << 20;
  endpoint.connect_seconds = flags.connect_seconds.value_or(endpoint.connect_seconds);
  endpoint.read_seconds = flags.read_seconds.value_or(endpoint.read_seconds);
  endpoint.outage_seconds = flags.outage_seconds.value_or(endpoint.outage_seconds);

  // Python's Model is loaded before it is given a job.
  const std::string task = plan.settings.contains("task") ? plan.settings.at("task") : "";
  if (task.empty()) {
    server.kind.reset();
    server.sees = true;
  }
  if (task == "transcribe") server.kind = RequestKind::speech;
  if (task == "translate") server.kind = RequestKind::translation;
  if (flags.media != "auto" && !server.sees) throw UsageError("--media is for a job on images or videos.");
  if (flags.media == "file") server.media = MediaWay::file;
  if (flags.media == "inline") server.media = MediaWay::inlined;
  if (flags.media == "frames") server.media = MediaWay::frames;
  if (!flags.extra_body.empty()) server.extra = members_of_json(flags.extra_body);
  if (server.kind == RequestKind::chat && find_member(server.extra, "prompt") != nullptr) {
    throw UsageError("--extra-body cannot set \"prompt\", which the job decides.");
  }
  if (flags.launches()) server.launch = launch_options(flags, server, plan);
  return server;
}

}  // namespace headrace
