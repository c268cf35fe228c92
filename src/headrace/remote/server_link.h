#pragma once

#include <cstdint>
#include <future>
#include <memory>
#include <string>
#include <variant>

#include "headrace/remote/endpoint_client.h"
#include "headrace/remote/json_text.h"

namespace headrace {

// Servers spell their additions to OpenAI's API differently.
enum class ServerKind : uint8_t { other, vllm, sglang, llama_cpp, headrace };

enum class MediaWay : uint8_t { automatic, file, inlined, frames };

// One model on one server: what every request to it needs.
struct ServerLink {
  std::shared_ptr<EndpointClient> client;
  ServerKind kind = ServerKind::other;
  std::string model;
  JsonMembers extra;  // of --extra-body

  [[nodiscard]] JsonWriter body() const {
    JsonWriter writer(extra);
    append_quoted(writer.key("model"), model);
    return writer;
  }

  // For a trial. Holds the calling thread, which must not be the client's.
  [[nodiscard]] EndpointAnswer post_and_wait(EndpointCall call) const {
    call.trial = true;
    std::promise<EndpointAnswer> promise;
    std::future<EndpointAnswer> answer = promise.get_future();
    hand_over(client->post(std::move(call)), std::move(promise));
    return answer.get();
  }

 private:
  static Future<std::monostate> hand_over(Future<EndpointAnswer> pending, std::promise<EndpointAnswer> promise) {
    try {
      promise.set_value(co_await pending);
    } catch (...) {
      promise.set_exception(std::current_exception());
    }
    co_return {};
  }
};

}  // namespace headrace
