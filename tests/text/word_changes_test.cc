#include "headrace/text/word_changes.h"

#include <gtest/gtest.h>

namespace headrace {
namespace {

// Both texts, with each change in brackets.
std::string marked(std::string_view a, std::string_view b) {
  std::string spelled;
  for (const auto& side : word_changes(a, b)) {
    for (const auto& [text, changed] : side) spelled += changed ? "[" + text + "]" : text;
    spelled += '|';
  }
  return spelled;
}

TEST(WordChanges, MarksOnlyTheWordsThatDiffer) {
  EXPECT_EQ(marked("the red fox ran far", "a red old dog ran"), "[the] red [fox] ran [far]|[a] red [old dog] ran|");
  EXPECT_EQ(marked("same  words\n", "same words"), "same  words\n|same words|");
  EXPECT_EQ(marked("", "all new"), "|[all new]|");
}

TEST(WordChanges, TakesAChineseCharacterForAWord) {
  EXPECT_EQ(marked("红色USB线", "蓝色USB-C线"), "[红]色[USB]线|[蓝]色[USB-C]线|");
}

TEST(WordChanges, MarksAllBetweenChangesThatLieVeryFarApart) {
  std::string middle;
  for (int word = 0; word < 50'000; ++word) middle += " word";
  EXPECT_EQ(marked("to a" + middle + " b end", "to c" + middle + " d end"),
            "to [a" + middle + " b] end|to [c" + middle + " d] end|");
}

}  // namespace
}  // namespace headrace
