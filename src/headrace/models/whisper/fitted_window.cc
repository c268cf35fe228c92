#include "headrace/models/whisper/fitted_window.h"

#include <algorithm>
#include <cmath>
#include <iterator>

#include "headrace/models/whisper/network.h"

namespace headrace::whisper {

int fitted_positions(const FittedWindow& window, double seconds) {
  if (!window.extra_seconds) return kEncoderPositions;
  const double wanted = std::max(seconds + *window.extra_seconds, window.least_seconds);
  return std::clamp(static_cast<int>(std::ceil(wanted / kSecondsPerPosition)), 1, kEncoderPositions);
}

Features first_positions(const Features& window, int positions) {
  return {.values = {window.values.begin(), window.values.begin() + ptrdiff_t{2} * positions * window.cols},
          .cols = window.cols,
          .positions = positions};
}

int most_fitted_tokens(double seconds) {
  constexpr int kTokensPerSecond = 16;
  return static_cast<int>((seconds + 1) * kTokensPerSecond);
}

bool says_twice(std::span<const int> tokens, const Vocabulary& vocabulary) {
  constexpr size_t kPhraseTokens = 5;
  std::vector<int> text;
  std::ranges::copy_if(tokens, std::back_inserter(text), [&](int token) { return vocabulary.is_text(token); });
  for (std::span<const int> rest = text; rest.size() > kPhraseTokens; rest = rest.subspan(1)) {
    if (!std::ranges::search(rest.subspan(1), rest.first(kPhraseTokens)).empty()) return true;
  }
  return false;
}

}  // namespace headrace::whisper
