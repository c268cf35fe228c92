#pragma once

// A vocabulary's logits are never stored. Searches put questions to them, which are answered as they are computed.

#include <array>
#include <cstdint>
#include <limits>
#include <span>

namespace headrace {

inline constexpr float kImpossible = -std::numeric_limits<float>::infinity();
inline constexpr int kMostCandidates = 50;

// Changes a token's logit before all else: divides it by `penalty`, or multiplies it if it is negative, and adds
// `bias`.
struct Nudge {
  int token = 0;
  float penalty = 1;
  float bias = 0;
};

struct LogitQuery {
  int row = 0;
  int begin = 0;  // the tokens [begin, end) are considered
  int end = 0;
  std::span<const int> banned;  // but not these, which are sorted
  bool sum_banned = false;      // whether they still count in the summary's max and log_sum
  int candidates = 1;
  float temperature = 0;  // above 0, the best candidate is a sample from softmax(logits / temperature)
  uint64_t seed = 0;
  // A sample is one of the `top_k` likeliest (0: all), and of the fewest of those that hold `top_p` of their
  // probability at the temperature. The summary's max and log_sum are still those of the whole range.
  int top_k = 0;
  float top_p = 1;
  std::span<const Nudge> nudges;  // sorted by token, each once
  float cap = 0;                  // above 0, a logit is cap * tanh(the layer's output / cap). Set by a network
};

struct Candidate {
  int token;
  float logit;
  float rank;  // the logit, or when sampling logit / temperature plus Gumbel noise
};

struct LogitSummary {
  float max = kImpossible;
  float log_sum = kImpossible;  // log(sum(exp(logit)))
  int count = 0;
  std::array<Candidate, kMostCandidates> best;  // by falling rank; the earlier offer wins a tie

  [[nodiscard]] std::span<const Candidate> candidates() const { return std::span(best).first(count); }

  // Keeps the candidate if it is among the best `limit`.
  void offer(const Candidate& candidate, int limit);
  // Adds the summary of other tokens of the same row.
  void merge(const LogitSummary& other, int limit);
};

}  // namespace headrace
