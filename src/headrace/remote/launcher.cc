#include "headrace/remote/launcher.h"

#include <algorithm>
#include <charconv>
#include <mutex>
#include <random>
#include <thread>

#include "headrace/base/ascii.h"
#include "headrace/base/file.h"
#include "headrace/base/log.h"
#include "headrace/base/socket.h"
#include "headrace/base/system.h"
#include "headrace/remote/client/answers.h"
#include "headrace/remote/launch_command.h"
#include "headrace/text/utf8.h"

namespace headrace {
namespace {

constexpr const char* kHost = "127.0.0.1";
constexpr int kHealthChecks = 3;
constexpr int kLinesQuoted = 20;

// The user's own arguments may fix the port.
int choose_port(const LaunchOptions& options) {
  int port = options.port;
  for (const auto* words : {&options.command, &options.extra_arguments}) {
    const std::string text = flag_value(*words, "--port").value_or("");
    std::from_chars(text.data(), text.data() + text.size(), port);
  }
  const auto has_mark = [](const std::string& word) { return word.find("{port}") != std::string::npos; };
  if (port == 0 && !options.command.empty() && std::ranges::none_of(options.command, has_mark) &&
      std::ranges::none_of(options.extra_arguments, has_mark)) {
    throw UsageError("write {{port}} in the server's command, where it takes the port to listen on.");
  }
  if (port < 0 || port > 65'535) throw UsageError("{} is not a port.", port);
  try {
    const Listener trial(kHost, port);
    return std::stoi(trial.address().substr(trial.address().rfind(':') + 1));
  } catch (const UsageError&) {
    // Whatever has it would be taken for our server.
    throw UsageError("port {} is in use or not allowed. Choose another, or leave it out to get a free one.", port);
  }
}

class Server : public LaunchedServer {
 public:
  Server(const LaunchOptions& options, int port)
      : root_(fmt::format("http://{}:{}", kHost, port)),
        endpoint_{.url = root_ + "/v1", .api_key = options.api_key, .secrets = secrets_of_launch(options)},
        log_(fs::temp_directory_path() / fmt::format("headrace-server-{}-{:08x}.log", port, std::random_device()())) {
    ProcessOptions process = launch_command(options, port);
    process.log = log_;
    name_ = options.command.empty() ? options.engine : options.command.front();
    if (name_ == "sh") name_ = "the server";
    if (endpoint_.api_key.empty()) endpoint_.api_key = flag_value(process.command, "--api-key").value_or("");
    try {
      process_.emplace(process);
    } catch (const UsageError& error) {
      std::error_code ignored;
      fs::remove(log_, ignored);
      throw UsageError("{} Is it installed, and on PATH?", error.what());
    }
    log::info("Starting {} on port {}. Its log is {}", name_, port, log_.string());
  }

  [[nodiscard]] const std::string& url() const override { return endpoint_.url; }
  [[nodiscard]] const fs::path& log() const override { return log_; }

  void check_running() override {
    const std::scoped_lock lock(mutex_);
    if (const auto end = process_->wait(0)) throw Error("{} {}. {}", name_, end->describe(), last_lines());
  }

  void wait_until_ready(const LaunchOptions& options) {
    const Stopwatch clock;
    std::string last_answer = "no answer";
    const auto keep_waiting = [&] {
      if (options.while_waiting) options.while_waiting();
      if (const auto end = process_->wait(0)) {
        throw UsageError("{} {} before it was ready. {}", name_, end->describe(), last_lines());
      }
      if (clock.seconds() > options.boot_seconds) {
        throw UsageError("{} was not ready after {:g} s ({}). {}", name_, options.boot_seconds, last_answer,
                         last_lines());
      }
    };
    const std::unique_ptr<Transport> transport = Transport::open(endpoint_);
    const auto ask = [&](const Exchange& exchange) {
      Exchange::Result result = transport->perform(exchange, keep_waiting);
      last_answer = fmt::format("{} gave {}", exchange.url.substr(root_.size()),
                                result.status == 0 ? "no answer" : fmt::format("http {}", result.status));
      return result;
    };
    const std::string trial =
        options.ready_body.empty() ? trivial_request(options.ready_route, "") : options.ready_body;
    for (int healthy = 0;;) {
      keep_waiting();
      // A server that has no /health is left to the trial.
      const int health = ask({.url = root_ + "/health"}).status;
      healthy = health == 200 || health == 404 ? healthy + 1 : 0;
      if (healthy == kHealthChecks) {
        const Exchange::Result result = ask({.url = endpoint_url(url(), options.ready_route),
                                             .body = trial,
                                             .probe = true,
                                             .seconds = options.boot_seconds});
        const auto& accept = options.ready_accept;
        if (result.status != 0 && (accept ? accept(result.status, result.body) : result.status < 500)) break;
        healthy = 0;
      }
      std::this_thread::sleep_for(std::chrono::milliseconds(clock.seconds() < 5 ? 30 : 200));
    }
    log::info("{} is ready after {:.1f} s.", name_, clock.seconds());
  }

 private:
  [[nodiscard]] std::string last_lines() const {
    constexpr uint64_t kMostBytes = 8192;
    if (!fs::exists(log_)) return "Its log is gone.";
    const File file(log_, File::Mode::read);
    const uint64_t size = file.size();
    std::string text(std::min(size, kMostBytes), ' ');
    file.read_at(size - text.size(), std::as_writable_bytes(std::span(text)));
    std::ranges::replace(text, '\r', '\n');
    // The cut may have gone through the key.
    if (size > kMostBytes) text.erase(0, text.find_first_of("\n "));
    text = trim(Secrets(endpoint_).hide(std::move(text)));
    if (text.empty()) return "It printed nothing.";
    size_t start = text.size();
    for (int lines = 0; start > 0 && (text[start - 1] != '\n' || ++lines < kLinesQuoted);) --start;
    return fmt::format("The last lines of {}:\n{}", log_.string(), replace_invalid_utf8(text.substr(start)));
  }

  std::string root_;
  EndpointOptions endpoint_;
  fs::path log_;
  std::string name_;
  std::mutex mutex_;  // guards process_
  std::optional<Process> process_;
};

}  // namespace

std::unique_ptr<LaunchedServer> LaunchedServer::launch(const LaunchOptions& options) {
  auto server = std::make_unique<Server>(options, choose_port(options));
  server->wait_until_ready(options);
  return server;
}

}  // namespace headrace
