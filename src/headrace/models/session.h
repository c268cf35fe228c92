#pragma once

// How a family has the engine search for it. Its answer to a request is a coroutine:
//
//   session.input = log_mel.compute(request.audio, frames);
//   const Outcome outcome = co_await session.run({.prompt = prompt, .rules = &rules, .max_new_tokens = 100});
//
// The input is encoded once, however many passes follow, unless it is set again between two of them. The coroutine
// awaits nothing but its session.

#include <array>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <stop_token>
#include <utility>
#include <vector>

#include "headrace/base/future.h"
#include "headrace/models/network.h"
#include "headrace/models/search_settings.h"

namespace headrace {

// Which tokens may follow those that were generated so far.
class Rules {
 public:
  struct Ranges {
    std::array<LogitQuery, 2> queries;  // the bans of the two are alike. The search may ask for more candidates
    int count = 0;
  };

  virtual ~Rules() = default;

  [[nodiscard]] virtual Ranges allowed(std::span<const int> generated) const = 0;
  // Makes the next token's distribution from the summaries of the allowed ranges.
  [[nodiscard]] virtual LogitSummary combine(std::span<const LogitSummary> ranges, int candidates) const = 0;
  // May favour some candidates of that distribution. It leaves no more than `candidates` of them.
  virtual void rerank(std::span<const int> /*generated*/, LogitSummary& /*next*/, int /*candidates*/) const {}
  [[nodiscard]] virtual bool is_end(int token) const = 0;
  [[nodiscard]] virtual bool is_looping(std::span<const int> generated) const = 0;
};

// Tokens that go on from a prompt or from another twig, and see nothing else.
struct Twig {
  static constexpr int kPrompt = -1;

  int parent = kPrompt;
  std::vector<int> tokens;
  std::vector<LogitQuery> probes;  // `row` is an index of `tokens`; sorted by it
  int turn = 0;                    // it waits for the twigs of earlier turns. Never before its parent's
};

// See ChatOptions.
struct Penalties {
  float repetition = 1;
  float frequency = 0;
  float presence = 0;

  bool operator==(const Penalties&) const = default;
};

// Reads a prompt, and then either its twigs or, given rules, the continuation that a search finds.
struct Pass {
  std::vector<int> prompt;
  std::vector<LogitQuery> probes;  // `row` is a position in the prompt; sorted by it
  bool trace = false;
  std::span<const PlacedMedia> media;  // in the prompt's order
  std::vector<Twig> twigs;
  bool reuse = false;  // whether it shares pages with prompts that start alike, as it may if it has no context

  const Rules* rules = nullptr;
  int max_new_tokens = 0;
  int beam = 1;
  float temperature = 0;
  uint64_t seed = 0;
  SearchSettings settings;
  // The prompt's last tokens that count as generated, and whether an end token is forced after `max_new_tokens`. Both
  // are certain, so they only lengthen what a beam's score is divided by.
  int forced_tokens = 0;
  bool forced_end = false;

  Penalties penalties;
  // Only with one beam. It is told of each token but the end, and of the `likeliest` in its place, and returns whether
  // to go on.
  std::function<bool(int token, double logprob, const LogitSummary& likeliest)> watch;
  int likeliest = 0;
};

enum class Ending : uint8_t { natural, truncated, looping };

struct Outcome {
  std::vector<int> tokens;  // without the end token
  double logprob = 0;       // summed, with the end token
  Ending ending = Ending::natural;
  std::vector<LogitSummary> probes;  // the prompt's, then each twig's
  Trace trace;
  int reused_tokens = 0;
};

class Session {
 public:
  struct Pending {
    Pass pass;
    Promise<Outcome> outcome;
  };

  Features input;
  std::stop_token stop;

  Future<Outcome> run(Pass pass) { return pending_.emplace(Pending{.pass = std::move(pass)}).outcome.future(); }

  // For the engine: the pass that the family waits for. Nothing once it has replied.
  std::optional<Pending> take() { return std::exchange(pending_, std::nullopt); }

 private:
  std::optional<Pending> pending_;
};

}  // namespace headrace
