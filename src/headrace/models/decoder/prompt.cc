#include "headrace/models/decoder/prompt.h"

#include <algorithm>
#include <cstring>
#include <random>
#include <utility>

#include "headrace/base/error.h"
#include "headrace/base/hash.h"

namespace headrace::decoder {
namespace {

uint64_t mix_bytes(uint64_t hash, std::span<const std::byte> bytes) {
  for (size_t at = 0; at < bytes.size(); at += sizeof(uint64_t)) {
    uint64_t word = 0;
    std::memcpy(&word, &bytes[at], std::min(sizeof(word), bytes.size() - at));
    hash = mix(hash, word);
  }
  return mix(hash, bytes.size());
}

// Clients of a server share the caches that this is the key to, so none of them may be able to predict it.
uint64_t hash_of(const TowerInput& input) {
  static const uint64_t secret = mix(std::random_device()(), std::random_device()());
  uint64_t hash = mix_bytes(mix(secret, input.sound.positions), std::as_bytes(std::span(input.sound.values)));
  for (const Picture& picture : input.pictures) {
    hash = mix_bytes(mix(mix(hash, picture.width), picture.height), std::as_bytes(std::span(picture.rgb)));
  }
  return hash;
}

}  // namespace

void PromptWriter::flush() {
  if (text_.empty()) return;
  prompt_.unknown |= !tokenizer_.can_encode(text_);
  const std::vector<int> tokens = tokenizer_.encode(std::exchange(text_, {}));
  prompt_.tokens.insert(prompt_.tokens.end(), tokens.begin(), tokens.end());
}

void PromptWriter::add_tokens(std::span<const int> tokens) {
  flush();
  prompt_.tokens.insert(prompt_.tokens.end(), tokens.begin(), tokens.end());
}

void PromptWriter::add_mark(std::string_view name) {
  const std::optional<int> token = tokenizer_.special(name);
  if (!token) throw UsageError("this model's prompts need the token {}, which its tokenizer lacks.", name);
  flush();
  prompt_.tokens.push_back(*token);
}

void PromptWriter::add_piece(const PromptPiece& piece) {
  if (piece.kind == PromptPiece::Kind::mark) {
    add_mark(piece.text);
  } else {
    add_text(piece.text);
  }
}

void PromptWriter::add_media(TowerInput input, int token, int rows, int grid_width) {
  flush();
  const uint64_t hash = hash_of(input);
  prompt_.media.push_back({std::move(input), hash, static_cast<int>(prompt_.tokens.size()), rows, grid_width});
  prompt_.tokens.insert(prompt_.tokens.end(), rows, token);
}

void PromptWriter::add_picture(Picture picture, int token, int rows) {
  TowerInput input;
  input.pictures.push_back(std::move(picture));
  add_media(std::move(input), token, rows);
}

Prompt PromptWriter::take() {
  flush();
  return std::exchange(prompt_, {});
}

}  // namespace headrace::decoder
