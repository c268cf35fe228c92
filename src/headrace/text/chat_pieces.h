#pragma once

// For the formats of chat_formats.h.

#include <utility>

#include "headrace/text/characters.h"
#include "headrace/text/chat_format.h"

namespace headrace {

// Python also counts the four separators as spaces.
inline bool is_python_space(UChar32 c) { return u_isUWhiteSpace(c) != 0 || (c >= 0x1C && c <= 0x1F); }

// Text beside text is one piece.
class Pieces {
 public:
  Pieces& text(std::string_view text) {
    if (text.empty()) return *this;
    if (pieces_.empty() || pieces_.back().kind != Kind::text) pieces_.emplace_back();
    pieces_.back().text += text;
    return *this;
  }

  Pieces& mark(std::string_view name) {
    pieces_.push_back({.kind = Kind::mark, .text = std::string(name)});
    return *this;
  }

  Pieces& add(std::span<const PromptPiece> pieces) {
    for (const PromptPiece& piece : pieces) {
      if (piece.kind == Kind::text) {
        text(piece.text);
      } else {
        pieces_.push_back(piece);
      }
    }
    return *this;
  }

  std::vector<PromptPiece> take() { return std::move(pieces_); }

 private:
  using Kind = PromptPiece::Kind;

  std::vector<PromptPiece> pieces_;
};

}  // namespace headrace
