#include "headrace/text/merger.h"

#include <algorithm>
#include <bit>
#include <functional>
#include <queue>
#include <ranges>
#include <utility>

#include "headrace/base/error.h"
#include "headrace/base/hash.h"

namespace headrace {
namespace {

constexpr int kNone = -1;

// A printable Latin-1 character stands for its own byte. The 68 other bytes take U+0100 onwards, in order.
constexpr auto kByteOfCharacter = [] {
  std::array<int, 256 + 68> bytes{};
  bytes.fill(kNone);
  size_t next = 256;
  for (int byte = 0; byte < 256; ++byte) {
    const bool printable = (byte > 0x20 && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
    bytes[printable ? byte : next++] = byte;
  }
  return bytes;
}();

std::vector<int> slots_for(size_t entries) {
  std::vector<int> slots(std::bit_ceil(2 * entries + 1), kNone);
  return slots;
}

// The slot of the entry that is wanted, or the free one where it would go.
size_t find_slot(const std::vector<int>& slots, size_t hash, const auto& is_wanted) {
  for (;; ++hash) {
    const size_t slot = hash & (slots.size() - 1);
    if (slots[slot] == kNone || is_wanted(slots[slot])) return slot;
  }
}

}  // namespace

// A token with a character from outside that alphabet stands for itself.
std::string bytes_of_spelling(std::string_view spelling) {
  std::string bytes;
  for (size_t i = 0; i < spelling.size(); ++i) {
    size_t character = static_cast<unsigned char>(spelling[i]);
    if (character >= 0x80 && ++i < spelling.size()) character = ((character & 0x3F) << 6) | (spelling[i] & 0x3F);
    if (character >= kByteOfCharacter.size() || kByteOfCharacter[character] == kNone) return std::string(spelling);
    bytes += static_cast<char>(kByteOfCharacter[character]);
  }
  return bytes;
}

std::string spelling_of_bytes(std::string_view bytes) {
  static constexpr auto kCharacterOfByte = [] {
    std::array<int, 256> characters{};
    for (int character = 0; const int byte : kByteOfCharacter) {
      if (byte != kNone) characters[byte] = character;
      ++character;
    }
    return characters;
  }();
  std::string spelling;
  for (const unsigned char byte : bytes) {
    const int character = kCharacterOfByte[byte];
    if (character >= 0x80) spelling += static_cast<char>(0xC0 | character >> 6);
    spelling += static_cast<char>(character >= 0x80 ? 0x80 | (character & 0x3F) : character);
  }
  return spelling;
}

Merger::Merger(std::span<const std::string> tokens, std::string_view merges, std::span<const int> fallback)
    : tokens_(tokens),
      token_slots_(slots_for(tokens.size())),
      merge_slots_(slots_for(std::ranges::count(merges, '\n'))),
      by_character_(!fallback.empty()) {
  // Backwards, so that of two tokens with the same bytes the first is used.
  for (int id = static_cast<int>(tokens.size()) - 1; id >= 0; --id) {
    if (tokens[id].empty() || (by_character_ && fallback[static_cast<unsigned char>(tokens[id][0])] == id)) continue;
    token_slots_[token_slot(tokens[id])] = id;
  }
  for (int byte = 0; byte < 256; ++byte) byte_ids_[byte] = id_of(std::string(1, static_cast<char>(byte)));
  std::ranges::copy(fallback, byte_ids_.begin());

  const auto needed = [&](std::string_view bytes) {
    const int id = id_of(bytes);
    if (id == kNone) {
      throw UsageError("The tokenizer's vocabulary lacks {:?}. Restore the model's own tokenizer files.", bytes);
    }
    return id;
  };
  for (const auto range : std::views::split(merges, '\n')) {
    const std::string_view line(range.begin(), range.end());
    if (line.empty()) continue;
    const size_t space = line.find(' ');
    const std::string left = bytes_of_spelling(line.substr(0, space));
    const std::string right = bytes_of_spelling(line.substr(space + 1));
    // Such a list has every way to split every token, the special ones too, which no text is to make.
    if (by_character_ && std::min({id_of(left), id_of(right), id_of(left + right)}) == kNone) continue;
    const Merge merge = {.left = needed(left), .right = needed(right), .id = needed(left + right)};
    merge_slots_[merge_slot(merge.left, merge.right)] = static_cast<int>(merges_.size());
    merges_.push_back(merge);
  }
}

size_t Merger::token_slot(std::string_view bytes) const {
  return find_slot(token_slots_, std::hash<std::string_view>()(bytes), [&](int id) { return tokens_[id] == bytes; });
}

size_t Merger::merge_slot(int left, int right) const {
  return find_slot(merge_slots_, mix(left, right),
                   [&](int rank) { return merges_[rank].left == left && merges_[rank].right == right; });
}

// A linked list and a heap, so that a word of n bytes costs n log n.
void Merger::append_tokens(std::string_view word, std::vector<int>& tokens) const {
  struct Symbol {
    int id, previous, next;
  };
  std::vector<Symbol> symbols;
  symbols.reserve(word.size());
  const auto add = [&](int id) {
    const int at = static_cast<int>(symbols.size());
    if (id != kNone) symbols.push_back({.id = id, .previous = at - 1, .next = at + 1});
  };
  while (!word.empty()) {
    const int length = by_character_ ? std::max(1, std::countl_one(static_cast<unsigned char>(word[0]))) : 1;
    const std::string_view character = word.substr(0, length);
    word.remove_prefix(character.size());
    if (const int whole = by_character_ ? id_of(character) : kNone; whole != kNone) {
      add(whole);
    } else {
      for (const unsigned char byte : character) add(byte_ids_[byte]);
    }
  }
  const int size = static_cast<int>(symbols.size());
  const auto rank_at = [&](int left) {
    if (left == kNone || symbols[left].next == size) return kNone;
    return merge_slots_[merge_slot(symbols[left].id, symbols[symbols[left].next].id)];
  };

  using Offer = std::pair<int, int>;  // rank, then position
  std::priority_queue<Offer, std::vector<Offer>, std::greater<>> offers;
  const auto offer = [&](int left) {
    if (const int rank = rank_at(left); rank != kNone) offers.emplace(rank, left);
  };
  for (int i = 0; i < size; ++i) offer(i);
  while (!offers.empty()) {
    const auto [rank, position] = offers.top();
    offers.pop();
    if (rank_at(position) != rank) continue;  // an earlier merge took one of the pair
    Symbol& left = symbols[position];
    Symbol& right = symbols[left.next];
    left.id = merges_[rank].id;
    left.next = right.next;
    right.id = kNone;
    if (left.next != size) symbols[left.next].previous = position;
    offer(left.previous);
    offer(position);
  }
  for (int i = 0; i != size; i = symbols[i].next) tokens.push_back(symbols[i].id);
}

}  // namespace headrace
