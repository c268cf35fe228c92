#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "headrace/models/network.h"
#include "headrace/text/chat_format.h"
#include "headrace/text/tokenizer.h"

namespace headrace::decoder {

struct Prompt {
  std::vector<int> tokens;
  std::vector<PlacedMedia> media;
  bool unknown = false;  // whether its text has bytes that the tokenizer lacks
};

// Text is tokenized from one mark to the next, as it would be in a rendered template.
class PromptWriter {
 public:
  explicit PromptWriter(const Tokenizer& tokenizer) : tokenizer_(tokenizer) {}

  void add_text(std::string_view text) { text_ += text; }
  void add_tokens(std::span<const int> tokens);
  // Throws UsageError if the tokenizer has no such added token.
  void add_mark(std::string_view name);
  // Text or a mark.
  void add_piece(const PromptPiece& piece);
  // It stands in the prompt as `rows` of `token`. See PlacedMedia.
  void add_media(TowerInput input, int token, int rows, int grid_width = 0);
  void add_picture(Picture picture, int token, int rows);

  // So far, without the text since the last mark.
  [[nodiscard]] int64_t tokens() const { return std::ssize(prompt_.tokens); }

  // Leaves the writer empty.
  Prompt take();

 private:
  void flush();

  const Tokenizer& tokenizer_;
  std::string text_;
  Prompt prompt_;
};

}  // namespace headrace::decoder
