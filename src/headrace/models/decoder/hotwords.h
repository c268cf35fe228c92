#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "headrace/kernels/logits.h"
#include "headrace/text/tokenizer.h"

namespace headrace::decoder {

// Raises the logits of tokens that start a listed word or go on with one, as Audio8's own runtime does.
class Hotwords {
 public:
  // Only so many of the likeliest tokens can be raised, so that a word is not heard where nothing like it was said.
  static constexpr int kLikeliest = 50;

  // The words have commas between them.
  Hotwords(std::string_view list, const Tokenizer& tokenizer);

  [[nodiscard]] bool empty() const { return words_.empty(); }

  // `next` holds the likeliest tokens after `generated`, ranked at the temperature. The best `candidates` stay.
  void boost(std::span<const int> generated, float temperature, LogitSummary& next, int candidates) const;

 private:
  [[nodiscard]] bool begins_a_word(std::span<const int> tokens) const;

  std::vector<std::vector<int>> words_;  // sorted
  size_t longest_ = 0;
};

}  // namespace headrace::decoder
