#pragma once

#include <memory>
#include <string>
#include <vector>

#include "headrace/text/tokenizer.h"
#include "headrace/text/word_splitter.h"

namespace headrace {

// GPT-2's kind of tokenizer, with tokens spelled as its files spell them: one printable character for each byte.
struct ByteBpeSpec {
  struct Added {
    int id;
    std::string text;
    bool special;
    bool normalised = true;  // whether it is looked for after NFC, and so after the others
  };

  std::vector<std::string> vocabulary;  // by id
  std::string merges;                   // "left right\n" for each, the first to apply first
  std::vector<Added> added;
  std::vector<int> opening;
  bool has_unknown_token = false;
  // Empty, or for Gemma's kind the token of each byte. Its merges start from characters, and it reads U+2581 as a
  // space.
  std::vector<int> fallback;

  // What happens to text, in this order.
  bool nfc = false;
  std::vector<WordSplitter> splitters;
  bool add_prefix_space = false;  // to each piece so far
  bool split_like_gpt2 = true;
  bool ignore_merges = false;  // a word that is a token is taken whole
};

std::string with_plain_spaces(std::string_view text);

std::unique_ptr<Tokenizer> make_byte_bpe(ByteBpeSpec spec);

}  // namespace headrace
