#pragma once

// What a server's answers mean.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "headrace/remote/client/transport.h"
#include "headrace/remote/client/window.h"

namespace headrace {

// The key, and whatever else of the options a server might quote that must not be shown.
class Secrets {
 public:
  explicit Secrets(const EndpointOptions& options);

  [[nodiscard]] std::string hide(std::string text) const { return hide(std::move(text), 1); }
  // For a model's text, in which a key such as "EMPTY" or "test" may be an ordinary word.
  [[nodiscard]] std::string hide_long(std::string text) const { return hide(std::move(text), 16); }

 private:
  [[nodiscard]] std::string hide(std::string text, size_t shortest) const;

  std::vector<std::string> secrets_;
};

struct Verdict {
  enum class Kind : uint8_t {
    answered,
    refused,     // this request, for good
    failed,      // asking again may help
    denied,      // the key
    redirected,  // to another origin, or without end
  };
  Kind kind = Kind::answered;
  std::string message;  // such as "http 400: the prompt is too long"; short, valid UTF-8 and without secrets
};

Verdict judge(const Exchange::Result& result, const Secrets& secrets);

// What to tell the user when the key is denied, the server redirects, or it cannot be reached at all.
std::string explain_stop(const Verdict& verdict, const EndpointOptions& options);

// A request that costs next to nothing, for the model that `body` names, if it does. On a route that is not for text it
// is refused.
std::string trivial_request(std::string_view route, const std::string& body);

// Of Prometheus text. Nothing unless it is that of vLLM, SGLang or llama.cpp.
std::optional<ServerLoad> parse_metrics(std::string_view text);

// Of llama.cpp's /props.
std::optional<int> parse_slots(const std::string& props);

}  // namespace headrace
