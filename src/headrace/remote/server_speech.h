#pragma once

#include <atomic>

#include "headrace/models/request.h"
#include "headrace/remote/server_link.h"

namespace headrace {

// Speech through /audio/transcriptions and /audio/translations. Safe from any thread.
class ServerSpeech {
 public:
  explicit ServerSpeech(const ServerLink& link) : link_(link) {}

  // Throws UsageError for options that those routes lack.
  static void check(const RequestOptions& options, ServerKind server);

  Future<Reply> post(const Request& request);

 private:
  Future<Reply> hear(std::string wav, RequestOptions options, std::stop_token stop);

  const ServerLink& link_;
  std::atomic<bool> plain_only_ = false;  // the server has refused verbose_json
};

}  // namespace headrace
