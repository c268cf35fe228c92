#pragma once

#include <algorithm>
#include <cstdint>
#include <list>
#include <memory>
#include <mutex>
#include <vector>

namespace headrace::decoder {

// The encodings of the most recently used pictures and sounds, by hash. Each lane has prefixes of its own, but all
// share this.
class MediaCache {
 public:
  using Rows = std::shared_ptr<const std::vector<float>>;

  // Null if it is not here.
  Rows find(uint64_t hash) {
    const std::scoped_lock lock(mutex_);
    const auto entry = std::ranges::find(entries_, hash, &Entry::hash);
    if (entry == entries_.end()) return nullptr;
    entries_.splice(entries_.begin(), entries_, entry);
    return entry->rows;
  }

  void keep(uint64_t hash, std::vector<float> rows) {
    const std::scoped_lock lock(mutex_);
    values_ += rows.size();
    entries_.push_front({hash, std::make_shared<const std::vector<float>>(std::move(rows))});
    for (; values_ * sizeof(float) > kMostBytes; entries_.pop_back()) values_ -= entries_.back().rows->size();
  }

 private:
  // Over 200 frames for SmolVLM2-256M.
  static constexpr size_t kMostBytes = size_t{32} << 20;

  struct Entry {
    uint64_t hash;
    Rows rows;
  };

  std::mutex mutex_;
  std::list<Entry> entries_;
  size_t values_ = 0;
};

}  // namespace headrace::decoder
