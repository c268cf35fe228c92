#include "headrace/text/word_changes.h"

#include <algorithm>
#include <cstdint>
#include <span>

#include "headrace/text/characters.h"

namespace headrace {
namespace {

constexpr size_t kMostCells = size_t{1} << 22;

struct Word {
  std::string_view text;
  std::string_view space;  // that follows
  bool changed = true;
};

std::vector<Word> words_of(std::string_view text) {
  const auto is_space = [](UChar32 c) { return u_isUWhiteSpace(c) != 0; };
  const auto joins = [&](UChar32 c) { return !is_space(c) && !is_han(c) && !is_kana(c); };
  std::vector<Word> words;
  while (!text.empty()) {
    std::string_view after = text;
    if (joins(pop_front(after))) after = without_leading(after, joins);
    const std::string_view next = without_leading(after, is_space);
    words.push_back({text.substr(0, text.size() - after.size()), after.substr(0, after.size() - next.size())});
    text = next;
  }
  return words;
}

// Unmarks a longest common subsequence.
void match(std::span<Word> a, std::span<Word> b) {
  for (; !a.empty() && !b.empty() && a.front().text == b.front().text; a = a.subspan(1), b = b.subspan(1)) {
    a.front().changed = b.front().changed = false;
  }
  for (; !a.empty() && !b.empty() && a.back().text == b.back().text;
       a = a.first(a.size() - 1), b = b.first(b.size() - 1)) {
    a.back().changed = b.back().changed = false;
  }
  const size_t width = b.size() + 1;
  if ((a.size() + 1) * width > kMostCells) return;
  std::vector<int32_t> table((a.size() + 1) * width);
  const auto common = [&](size_t i, size_t j) -> int32_t& { return table[i * width + j]; };
  for (size_t i = a.size(); i-- > 0;) {
    for (size_t j = b.size(); j-- > 0;) {
      common(i, j) = a[i].text == b[j].text ? common(i + 1, j + 1) + 1 : std::max(common(i + 1, j), common(i, j + 1));
    }
  }
  for (size_t i = 0, j = 0; i < a.size() && j < b.size();) {
    if (a[i].text == b[j].text) {
      a[i++].changed = b[j++].changed = false;
    } else {
      ++(common(i + 1, j) >= common(i, j + 1) ? i : j);
    }
  }
}

std::vector<TextStretch> stretches_of(const std::vector<Word>& words) {
  std::vector<TextStretch> stretches;
  const auto add = [&](std::string_view text, bool changed) {
    if (text.empty()) return;
    if (stretches.empty() || stretches.back().changed != changed) stretches.push_back({.changed = changed});
    stretches.back().text += text;
  };
  for (size_t at = 0; at < words.size(); ++at) {
    add(words[at].text, words[at].changed);
    add(words[at].space, words[at].changed && at + 1 < words.size() && words[at + 1].changed);
  }
  return stretches;
}

}  // namespace

std::array<std::vector<TextStretch>, 2> word_changes(std::string_view a, std::string_view b) {
  std::vector<Word> first = words_of(a);
  std::vector<Word> second = words_of(b);
  match(first, second);
  return {stretches_of(first), stretches_of(second)};
}

}  // namespace headrace
