#pragma once

// A server in place of the engine:
//
//   ServerBackend server({.endpoint = {.url = "http://localhost:8000/v1"}});
//   server.start();
//   const Reply reply = co_await server.submit(request);  // goes on in the client's thread

#include <atomic>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "headrace/engine/backend.h"
#include "headrace/remote/launcher.h"
#include "headrace/remote/server_link.h"

namespace headrace {

struct ServerOptions {
  EndpointOptions endpoint;
  std::optional<LaunchOptions> launch;  // in place of the endpoint's URL

  std::string model;                                    // if empty, the server's only one that suits the next two
  std::optional<RequestKind> kind = RequestKind::chat;  // absent if it is for no job in particular
  bool sees = false;

  MediaWay media = MediaWay::automatic;
  JsonMembers extra;  // for every request
};

// Its usual FrameChoice has zeros, which leave the frames to the server. What a server does not count is 0 in a Reply,
// and a probability that it does not give is NaN. Requests with media may hold their thread, for trials or
// until earlier ones leave room.
class ServerBackend final : public Backend {
 public:
  explicit ServerBackend(ServerOptions options);
  ~ServerBackend() override;

  // Launches the server if there is one to launch, and chooses its model. Until then nothing can be submitted, and the
  // checks know only the options. `while_waiting` may throw, to give up. Throws UsageError for a model that it lacks.
  void start(const std::function<void()>& while_waiting = {});
  [[nodiscard]] bool started() const { return started_; }

  // Throws Error, with its log's last lines, if a server that we launched has ended.
  void check_running() const;
  [[nodiscard]] bool launches() const { return options_.launch.has_value(); }

  // As the options name it, or else as the server does.
  [[nodiscard]] const std::string& model() const { return options_.model; }
  // Nothing while it is not known.
  [[nodiscard]] std::optional<ServerKind> kind() const;
  [[nodiscard]] int rows_wanted() const;
  [[nodiscard]] EndpointStats stats() const;

  [[nodiscard]] Abilities abilities() const override;
  void check(const RequestOptions& options) const override;
  // Branches are scored by their letters.
  Future<Reply> submit(const Request& request) override;

  // See post_chat_body() and post_decision().
  Future<Reply> submit_body(std::string_view json, const Request& defaults, const ChangeUrl& change_url);
  Future<Reply> decide(const Request& request, std::string_view questions, std::string_view method);

 private:
  struct Connection;

  ServerOptions options_;
  std::unique_ptr<LaunchedServer> launched_;
  std::unique_ptr<Connection> connection_;
  std::atomic<bool> started_ = false;
};

// Null for the built-in engine.
inline ServerBackend* as_server(Backend& backend) { return dynamic_cast<ServerBackend*>(&backend); }

}  // namespace headrace
