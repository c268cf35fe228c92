#include "headrace/models/decoder/hotwords.h"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <string>
#include <utility>

#include "headrace/base/ascii.h"

namespace headrace::decoder {
namespace {

constexpr float kStartBoost = 6;
constexpr float kContinuationBoost = 8;

static_assert(Hotwords::kLikeliest <= kMostCandidates);

// In UTF-8, these bytes begin kana, Han and Hangul.
bool has_east_asian(std::string_view word) {
  return std::ranges::any_of(word, [](unsigned char byte) { return byte >= 0xe3 && byte <= 0xed; });
}

}  // namespace

Hotwords::Hotwords(std::string_view list, const Tokenizer& tokenizer) {
  constexpr std::string_view kWideComma = "，";
  for (const auto stretch : std::views::split(list, kWideComma)) {
    for (const auto part : std::views::split(std::string_view(stretch.begin(), stretch.end()), ',')) {
      const std::string word(trim({part.begin(), part.end()}));
      if (word.empty()) continue;
      words_.push_back(tokenizer.encode(word));
      if (!has_east_asian(word)) words_.push_back(tokenizer.encode(" " + word));
    }
  }
  std::ranges::sort(words_);
  for (const std::vector<int>& word : words_) longest_ = std::max(longest_, word.size());
}

bool Hotwords::begins_a_word(std::span<const int> tokens) const {
  const auto word = std::ranges::partition_point(
      words_, [&](const std::vector<int>& other) { return std::ranges::lexicographical_compare(other, tokens); });
  return word != words_.end() && std::ranges::equal(*word | std::views::take(tokens.size()), tokens);
}

void Hotwords::boost(std::span<const int> generated, float temperature, LogitSummary& next, int candidates) const {
  std::vector<int> tail(generated.end() - static_cast<ptrdiff_t>(std::min(generated.size(), longest_)),
                        generated.end());
  tail.push_back(0);
  const LogitSummary plain = next;
  next.count = 0;
  float mass = 1;
  for (Candidate candidate : plain.candidates()) {
    tail.back() = candidate.token;
    size_t matched = tail.size();
    while (matched > 0 && !begins_a_word(std::span(tail).last(matched))) --matched;
    if (matched > 0) {
      const float raise = matched > 1 ? kContinuationBoost : kStartBoost;
      mass += std::exp(candidate.logit - plain.log_sum) * std::expm1(raise);
      candidate.logit += raise;
      candidate.rank += temperature > 0 ? raise / temperature : raise;
    }
    next.offer(candidate, candidates);
  }
  next.log_sum += std::log(mass);
}

}  // namespace headrace::decoder
