#include "headrace/cli/server_flags.h"

#include <algorithm>
#include <array>

#include "headrace/cli/setters.h"
#include "headrace/remote/http.h"
#include "headrace/remote/json_text.h"
#include "headrace/remote/launch_command.h"

namespace headrace {
namespace {

constexpr int kMostConcurrency = 4096;
constexpr double kLeastSeconds = 0.01;
constexpr double kMostSeconds = 7 * 86'400;

Setter set_seconds(std::optional<double>& target) { return set_number(target, kLeastSeconds, kMostSeconds); }

Setter set_word(std::string& target, const std::vector<std::string>& words) {
  Choices<std::string> choices;
  for (const std::string& word : words) choices.emplace_back(word, word);
  return set_choice(target, choices);
}

// The value is not repeated, since it may hold a password.
Setter set_endpoint(std::string& target) {
  return [&target](const std::string& value) {
    if (url_origin(value).empty()) throw UsageError("must be a URL such as http://localhost:8000/v1.");
    target = value.substr(0, value.find_last_not_of('/') + 1);
    if (target.find_first_of("/?", target.find("//") + 2) == std::string::npos) target += "/v1";
  };
}

Setter set_extra_body(std::string& target) {
  return [&target](const std::string& value) {
    try {
      const JsonMembers members = members_of_json(value);
      for (const char* name : {"model", "messages", "stream", "n", "file", "q", "state", "questions"}) {
        if (find_member(members, name) != nullptr) throw UsageError("cannot set \"{}\", which the job decides.", name);
      }
    } catch (const RowError& error) {
      throw UsageError("{} It is like '{{\"min_p\": 0.1}}'.", error.what());
    }
    target = value;
  };
}

std::string body_without_key(const std::string& json) {
  JsonMembers members = members_of_json(json);
  std::ranges::sort(members, {}, &JsonMember::name);
  JsonWriter body;
  for (const auto& [name, value] : members) {
    if (name != "api_key") body.json(name, value);
  }
  return body.finish();
}

bool speaks_of_secret(std::string_view text) {
  const std::string lower = ascii_lower(text);
  // The last word stands in for the value of a flag that comes alone.
  return !secrets_among({lower, "value"}).empty() ||
         std::ranges::any_of(std::array{"key", "password", "secret", "_token", "://"},
                             [&](const char* word) { return lower.find(word) != std::string::npos; });
}

}  // namespace

bool ServerFlags::was_given(const std::string& name) const { return std::ranges::count(given, name) > 0; }

int ServerFlags::spare_media_requests(int usual) const {
  constexpr int kUsual = 64;
  return used() ? std::min(usual, std::max(kUsual, concurrency)) : usual;
}

FlagGroup server_flags(ServerFlags& flags) {
  const auto add_argument = [&flags](const std::string& value) { flags.launch_arguments.push_back(value); };
  return {
      "A server in place of the built-in engine",
      {
          {"endpoint", "URL", "An OpenAI-compatible server, such as http://localhost:8000/v1",
           set_endpoint(flags.endpoint)},
          {"launch", "SERVER", "Start vllm, sglang, llama.cpp or headrace for --model, and stop it afterwards",
           set_word(flags.launch, {"vllm", "sglang", "llama.cpp", "headrace"})},
          {"launch-command", "COMMAND", "The same with this shell command, in which {port} is replaced",
           set_name(flags.launch_command)},
          {kLaunchArgument, "WORD", "An argument for that server, as is every word after --", add_argument, 0, true},
          {"launch-port", "N", "The port for that server (a free one)", set_number(flags.launch_port, 1, 65'535)},
          {"launch-timeout", "SECONDS", "How long it may take to start (1800)", set_seconds(flags.launch_seconds)},
          {"api-key", "KEY", "The server's key ($HEADRACE_API_KEY, or for some hosts $OPENAI_API_KEY)",
           set_name(flags.api_key)},
          {"concurrency", "N", "Requests in flight (found while running)",
           set_number(flags.concurrency, 1, kMostConcurrency)},
          {"max-in-flight", "MIB", "The most bytes of requests in flight (256)",
           set_number(flags.in_flight_mib, 1, 1 << 20)},
          {"connect-timeout", "SECONDS", "For making a connection (30)", set_seconds(flags.connect_seconds)},
          {"read-timeout", "SECONDS", "For one attempt at a request (1800)", set_seconds(flags.read_seconds)},
          {"outage-timeout", "SECONDS", "How long to wait for a server that is down (600)",
           set_seconds(flags.outage_seconds)},
          {"media", "WAY", "How images and videos are sent: auto (the default), file, inline or frames",
           set_word(flags.media, {"auto", "file", "inline", "frames"})},
          {"extra-body", "JSON", "More keys for every request. A null one removes ours",
           set_extra_body(flags.extra_body)},
      }};
}

void check_server_flags(const ServerFlags& flags) {
  const auto refuse = [&](std::initializer_list<const char*> names, std::string_view why) {
    for (const char* name : names) {
      if (flags.was_given(name)) throw UsageError("--{} {}", name, why);
    }
  };
  if (int{!flags.endpoint.empty()} + int{!flags.launch.empty()} + int{!flags.launch_command.empty()} > 1) {
    throw UsageError("give only one of --endpoint, --launch and --launch-command.");
  }
  if (!flags.launches()) {
    refuse({kLaunchArgument, "launch-port", "launch-timeout"}, "needs --launch or --launch-command.");
  }
  if (!flags.used()) {
    return refuse({"api-key", "concurrency", "max-in-flight", "connect-timeout", "read-timeout", "outage-timeout",
                   "media", "extra-body"},
                  "is for a server, so it needs --endpoint or --launch.");
  }
  refuse({"batch"}, "is for the built-in engine. For a server, give --concurrency.");
  refuse({"precision", "encoder-precision", "threads", "beam", "device", "vocabulary", "family"},
         "is for the built-in engine, and a server would not heed it. Set it on the server; with --launch, the words "
         "after -- go there. If it comes from a --profile, take it out of that.");
  if (!flags.launch.empty() && !flags.was_given("model")) throw UsageError("--launch needs --model, which it serves.");
}

std::map<std::string, std::string> server_settings(const ServerFlags& flags) {
  if (!flags.used()) return {{"engine", ""}};
  const std::string body = flags.extra_body.empty() ? "{}" : body_without_key(flags.extra_body);
  return {{"engine", "a server"},
          {"media", flags.media == "frames" ? flags.media : ""},
          {"extra_body", body == "{}" ? "" : body}};
}

std::vector<FlagValue> without_secrets(std::vector<FlagValue> flags) {
  const std::string hidden = "(hidden)";
  std::erase_if(flags, [](const FlagValue& flag) { return flag.name == "api-key"; });
  bool follows_name = false;  // of a secret
  for (auto& [name, value] : flags) {
    if (name == "endpoint") value = url_origin(value);
    if (name == "extra-body") value = body_without_key(value);
    if (name == "launch-command" && speaks_of_secret(value)) value = hidden;
    if (name != kLaunchArgument) continue;
    const bool is_name = value.starts_with('-') && value.find('=') == std::string::npos;
    const bool speaks = speaks_of_secret(value);
    if (!is_name && (speaks || follows_name)) value = hidden;
    if (is_name) follows_name = speaks;
  }
  return flags;
}

}  // namespace headrace
