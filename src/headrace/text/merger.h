#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace headrace {

// The files of a byte-level tokenizer spell each byte as a printable character. This undoes that.
std::string bytes_of_spelling(std::string_view spelling);
std::string spelling_of_bytes(std::string_view bytes);

// Turns a word's bytes into tokens by joining pairs.
class Merger {
 public:
  Merger() = default;
  // `tokens` are bytes, by id, and outlive this. `merges` has "left right\n" for each, spelled, the first to apply
  // first.
  // With `fallback`, a word starts as characters, and one that is no token as these tokens for its bytes.
  Merger(std::span<const std::string> tokens, std::string_view merges, std::span<const int> fallback = {});

  // The id of the token with these bytes, or -1.
  [[nodiscard]] int id_of(std::string_view bytes) const { return token_slots_[token_slot(bytes)]; }

  // A byte that is no token is left out, as in Hugging Face's tokenizers.
  void append_tokens(std::string_view word, std::vector<int>& tokens) const;

 private:
  struct Merge {
    int left, right, id;
  };

  [[nodiscard]] size_t token_slot(std::string_view bytes) const;
  [[nodiscard]] size_t merge_slot(int left, int right) const;

  std::span<const std::string> tokens_;
  std::vector<Merge> merges_;  // by rank
  // Flat hash tables of ids and of ranks. Filling maps of nodes would be most of a large vocabulary's load.
  std::vector<int> token_slots_;
  std::vector<int> merge_slots_;
  std::array<int, 256> byte_ids_{};
  bool by_character_ = false;
};

}  // namespace headrace
