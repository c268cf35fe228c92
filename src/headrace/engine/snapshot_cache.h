#pragma once

#include <cstdint>
#include <list>
#include <span>
#include <vector>

#include "headrace/engine/page_book.h"

namespace headrace {

// PrefixCache's place is taken by this where sequences have a recurrent state. A prompt can then be taken up only where
// a state was kept, and a state is as large as a thousand tokens' pages, so there are few.
class SnapshotCache {
 public:
  struct Found {
    History history;  // which the caller now holds
    int length = 0;   // of that
    int common = 0;   // of the longest start that `keys` share with an earlier prompt
  };

  // Of the longest known start of `keys`.
  Found find(std::span<const uint64_t> keys, PageBook& book);
  // `history` is that of the first `length` of `keys`.
  void keep(std::span<const uint64_t> keys, int length, const History& history, PageBook& book);
  // Forgets all but `most`, which hold no more than `most_pages`.
  void trim(int most, int most_pages, PageBook& book);

 private:
  struct Entry {
    std::vector<uint64_t> keys;
    int length;
    History history;
    bool used = false;
  };

  std::list<Entry> entries_;  // the most recently made or used first
};

}  // namespace headrace
