#include "headrace/engine/snapshot_cache.h"

#include <algorithm>

namespace headrace {
namespace {

int common_length(std::span<const uint64_t> a, std::span<const uint64_t> b) {
  return static_cast<int>(std::ranges::mismatch(a, b).in1 - a.begin());
}

}  // namespace

SnapshotCache::Found SnapshotCache::find(std::span<const uint64_t> keys, PageBook& book) {
  Found found;
  auto best = entries_.end();
  for (auto entry = entries_.begin(); entry != entries_.end(); ++entry) {
    const int common = common_length(keys, entry->keys);
    found.common = std::max(found.common, common);
    if (entry->length > common || entry->length <= found.length) continue;
    best = entry;
    found.length = entry->length;
  }
  if (best == entries_.end()) return found;
  best->used = true;
  entries_.splice(entries_.begin(), entries_, best);
  found.history = book.fork(best->history);
  return found;
}

void SnapshotCache::keep(std::span<const uint64_t> keys, int length, const History& history, PageBook& book) {
  const auto same = [&](const Entry& entry) {
    return entry.length == length && common_length(keys, entry.keys) >= length;
  };
  if (const auto known = std::ranges::find_if(entries_, same); known != entries_.end()) {
    known->used = true;
  } else {
    entries_.push_front({{keys.begin(), keys.end()}, length, book.fork(history)});
  }
}

// Most snapshots are never used. Half of the places go first to those that were, or a batch of prompts would push out
// the start that they share.
void SnapshotCache::trim(int most, int most_pages, PageBook& book) {
  std::list<Entry> kept;
  for (const bool only_used : {true, false}) {
    for (auto entry = entries_.begin(); entry != entries_.end() && std::ssize(kept) < (only_used ? most / 2 : most);) {
      const int pages = static_cast<int>(entry->history.pages.size());
      const auto next = std::next(entry);
      if ((entry->used || !only_used) && pages <= most_pages) {
        most_pages -= pages;
        kept.splice(kept.end(), entries_, entry);
      }
      entry = next;
    }
  }
  for (Entry& entry : entries_) book.release(entry.history);
  entries_ = std::move(kept);
}

}  // namespace headrace
