#include "headrace/remote/client/answers.h"

#include <simdjson.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdlib>

#include "headrace/base/ascii.h"
#include "headrace/remote/http.h"
#include "headrace/text/utf8.h"

namespace headrace {
namespace {

using Element = simdjson::dom::element;

constexpr size_t kMostQuoted = 600;

// Good until this thread's next call.
std::optional<Element> parse(const std::string& text) {
  thread_local simdjson::dom::parser parser;
  Element root;
  return parser.parse(text).get(root) == simdjson::SUCCESS ? std::optional(root) : std::nullopt;
}

std::optional<std::string_view> text_at(Element root, std::string_view pointer) {
  std::string_view text;
  return root.at_pointer(pointer).get(text) == simdjson::SUCCESS ? std::optional(text) : std::nullopt;
}

bool holds_error(Element root) {
  Element error;
  if (root["error"].get(error) != simdjson::SUCCESS) return text_at(root, "/object") == "error";
  return error.is_object() || !text_at(error, "").value_or("").empty();
}

// The server's own words, on one line.
std::string quote(const std::string& body, const Secrets& secrets) {
  std::string text = body;
  if (const std::optional<Element> root = parse(body)) {
    text = simdjson::minify(*root);  // which undoes escapes that would disguise a key
    for (const char* pointer : {"/detail", "/message", "/error", "/error/message"}) {
      if (const auto message = text_at(*root, pointer)) text = *message;
    }
  }
  text = trim(secrets.hide(std::move(text)));
  if (text.size() > kMostQuoted) text = text.substr(0, kMostQuoted) + "...";
  std::ranges::replace_if(text, [](unsigned char c) { return c < ' '; }, ' ');
  return text.empty() ? "no reason given" : replace_invalid_utf8(text);
}

bool names_secret(std::string_view label) {
  const std::string name = ascii_lower(label);
  return std::ranges::any_of(std::array{"auth", "key", "token", "secret", "cookie"},
                             [&](const char* word) { return name.find(word) != std::string::npos; });
}

// Its password, and the values of its query that are keys by their names.
std::vector<std::string> secrets_of_url(std::string_view url) {
  const auto before = [](std::string_view text, const char* ends) { return text.substr(0, text.find_first_of(ends)); };
  const auto after = [&](std::string_view text, const char* marks) {
    return text.substr(std::min(before(text, marks).size() + 1, text.size()));
  };
  std::vector<std::string> secrets;
  const std::string_view host = before(after(after(url, "/"), "/"), "/?");
  if (const size_t at = host.rfind('@'); at != std::string_view::npos)
    secrets.emplace_back(after(host.substr(0, at), ":"));
  for (std::string_view query = after(url, "?"); !query.empty(); query = after(query, "&")) {
    const std::string_view parameter = before(query, "&");
    if (names_secret(before(parameter, "="))) secrets.emplace_back(after(parameter, "="));
  }
  return secrets;
}

}  // namespace

Secrets::Secrets(const EndpointOptions& options) : secrets_(options.secrets) {
  for (const std::string& secret : secrets_of_url(options.url)) {
    secrets_.insert(secrets_.end(), {secret, url_unescape(secret)});
  }
  secrets_.emplace_back(trim(options.api_key));
  for (const auto& [name, value] : options.headers) {
    const std::string_view words = trim(value);
    if (names_secret(name)) secrets_.emplace_back(words.substr(words.rfind(' ') + 1));  // without "Bearer"
  }
}

std::string Secrets::hide(std::string text, size_t shortest) const {
  for (const std::string& secret : secrets_) {
    if (secret.size() < shortest || text.find(secret) == std::string::npos) continue;
    std::string hidden;
    size_t done = 0;
    for (size_t at = 0; (at = text.find(secret, done)) != std::string::npos; done = at + secret.size()) {
      hidden.append(text, done, at - done).append("[key]");
    }
    text = hidden.append(text, done);
  }
  return text;
}

Verdict judge(const Exchange::Result& result, const Secrets& secrets) {
  using enum Verdict::Kind;
  if (result.fault == Exchange::Fault::too_large) {
    return {refused, fmt::format("the server's answer is over {} MiB", Transport::kMostAnswerBytes >> 20)};
  }
  if (result.fault != Exchange::Fault::none) return {failed, "no answer: " + quote(result.body, secrets)};
  const int status = result.status;
  const auto verdict = [&](Verdict::Kind kind, std::string_view remark = "") {
    return Verdict{kind, fmt::format("http {}: {}{}", status, remark, quote(result.body, secrets))};
  };
  if (status / 100 == 2) {
    const std::optional<Element> root = parse(result.body);
    if (!root) return verdict(failed, "not JSON: ");
    return holds_error(*root) ? verdict(failed) : Verdict{};
  }
  if (status / 100 == 3) return {redirected, fmt::format("http {}: to {}", status, url_origin(result.location))};
  if (status == 401 || status == 403) return verdict(denied);
  return verdict(status == 408 || status == 429 || status >= 500 ? failed : refused);
}

std::string explain_stop(const Verdict& verdict, const EndpointOptions& options) {
  const std::string origin = url_origin(options.url);
  if (verdict.kind == Verdict::Kind::denied) {
    return fmt::format("{} denied access ({}). {}", origin, verdict.message,
                       options.api_key.empty() ? "It may need an API key." : "Check the API key.");
  }
  if (verdict.kind == Verdict::Kind::redirected) {
    return fmt::format("{} redirects ({}). Give the final address, if you trust it.", origin, verdict.message);
  }
  return fmt::format("cannot reach {} ({}). Check the address, and that the server is running.", origin,
                     verdict.message);
}

std::string trivial_request(std::string_view route, const std::string& body) {
  std::string named;
  Element model;
  if (const auto root = parse(body); root && (*root)["model"].get(model) == simdjson::SUCCESS) {
    named = fmt::format(R"("model":{},)", simdjson::minify(model));
  }
  const char* asked = R"("input":"hi")";
  if (route.ends_with("/completions")) asked = R"("prompt":"hi","max_tokens":1)";
  if (route.ends_with("/chat/completions")) asked = R"("messages":[{"role":"user","content":"hi"}],"max_tokens":1)";
  return fmt::format("{{{}{}}}", named, asked);
}

std::optional<ServerLoad> parse_metrics(std::string_view text) {
  const auto among = [](std::string_view name, std::initializer_list<std::string_view> names) {
    return std::ranges::find(names, name) != names.end();
  };
  ServerLoad load;
  bool known = false;
  while (!text.empty()) {
    const std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
    const size_t colon = line.find_first_of(":_");
    const size_t name_end = line.find_first_of("{ ");
    if (colon >= name_end || name_end == std::string_view::npos) continue;
    if (!among(line.substr(0, colon), {"vllm", "sglang", "llamacpp"})) continue;
    const std::string_view name = line.substr(colon + 1, name_end - colon - 1);
    const std::string number(line.substr(line[name_end] == '{' ? line.rfind('}') + 1 : name_end));
    const double value = std::strtod(number.c_str(), nullptr);
    if (!std::isfinite(value) || value < 0) continue;
    if (among(name, {"num_requests_waiting", "num_queue_reqs", "requests_deferred"})) {
      load.waiting += value;
      known = true;
    }
    if (among(name, {"num_requests_running", "num_running_reqs", "requests_processing"})) load.running += value;
    if (among(name, {"num_preemptions_total", "num_retracted_requests_total"})) load.preemptions += value;
    if (among(name, {"kv_cache_usage_perc", "gpu_cache_usage_perc", "token_usage"})) {
      load.cache_use = std::max(load.cache_use, value);
    }
  }
  return known ? std::optional(load) : std::nullopt;
}

std::optional<int> parse_slots(const std::string& props) {
  int64_t slots = 0;
  const std::optional<Element> root = parse(props);
  if (!root || (*root)["total_slots"].get(slots) != simdjson::SUCCESS) return std::nullopt;
  return static_cast<int>(std::clamp<int64_t>(slots, 1, Window::kMost));
}

}  // namespace headrace
