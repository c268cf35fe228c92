#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <vector>

namespace headrace {

struct LaunchOptions {
  std::string engine;  // vllm, sglang, llama.cpp or headrace; unused if there is a command
  std::string model;
  std::vector<std::string> command;  // the user's own, in which {port} is replaced
  std::vector<std::string> extra_arguments;
  int port = 0;                        // 0: a free one
  std::filesystem::path media_folder;  // if set, the server must be able to read file:// media under it
  std::string api_key;
  std::string python = "python3";  // that runs SGLang

  double boot_seconds = 1800;
  // The trial request, after the URL's /v1. An empty body stands for a short one that suits the route.
  std::string ready_route = "/chat/completions";
  std::string ready_body;
  std::function<bool(int status, const std::string& body)> ready_accept;  // any status under 500 if absent
  // Called several times a second while the server starts. It may throw, to give up.
  std::function<void()> while_waiting;
};

// A server that is ready. It is stopped with this object, and never outlives this process.
class LaunchedServer {
 public:
  // Throws UsageError if it cannot be started, or with its log's last lines if it ends or is not ready in time.
  static std::unique_ptr<LaunchedServer> launch(const LaunchOptions& options);
  virtual ~LaunchedServer() = default;

  [[nodiscard]] virtual const std::string& url() const = 0;  // ends in /v1
  [[nodiscard]] virtual const std::filesystem::path& log() const = 0;
  // Throws Error, with the log's last lines, if it has ended. Safe from any thread.
  virtual void check_running() = 0;
};

}  // namespace headrace
