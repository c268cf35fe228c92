#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <utility>

#include "headrace/remote/client/answers.h"
#include "headrace/remote/client/transport.h"

namespace headrace {

// Asks whether the server works, with a trivial request. A front end may refuse that while the engine behind it is
// down, so from the first refusal on it asks with the smallest request that has been answered.
class Probe {
 public:
  explicit Probe(double read_seconds) : read_seconds_(read_seconds) {}

  // Asks next on the route, and for the model, of this call.
  void aim_at(const std::string& url, const EndpointCall& failed) {
    trivial_ = {.url = url, .body = trivial_request(failed.route, failed.body)};
    if (!failed.route.ends_with("/completions")) trivial_refused_ = true;  // or would be
  }

  void note_answered(std::string url, EndpointCall call) {
    if (smallest_ && smallest_->body.size() <= call.body.size()) return;
    smallest_ = {.url = std::move(url), .body = std::move(call.body), .content_type = std::move(call.content_type)};
  }

  // Does nothing while it is under way. The last one's result must have been taken.
  void start(Transport& transport, double now) {
    if (exchange_.handle != nullptr) return;
    repeats_ = trivial_refused_ && smallest_;
    asked_ = trivial_refused_ ? smallest_.value_or(trivial_) : trivial_;
    exchange_ = {.url = asked_.url,
                 .body = asked_.body,
                 .content_type = asked_.content_type,
                 .probe = true,
                 .seconds = repeats_ ? read_seconds_ : std::min(kTrivialSeconds, read_seconds_)};
    sent_ = now;
    transport.start(exchange_);
  }

  // Takes the verdict on its answer. If that settles nothing, it is to be started again.
  bool settles(const Verdict& verdict) {
    if (verdict.kind != Verdict::Kind::refused || repeats_) return true;
    trivial_refused_ = true;
    return !smallest_;
  }

  Exchange& exchange() { return exchange_; }
  [[nodiscard]] double sent() const { return sent_; }

 private:
  struct Question {
    std::string url;
    std::string body;
    std::string content_type = "application/json";
  };

  static constexpr double kTrivialSeconds = 30;

  double read_seconds_;
  Question trivial_;
  std::optional<Question> smallest_;
  bool trivial_refused_ = false;

  Question asked_;  // which exchange_ points into
  bool repeats_ = false;
  Exchange exchange_;
  double sent_ = 0;
};

}  // namespace headrace
