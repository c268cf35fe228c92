#pragma once

// One fetch of read_ahead.h, and the bytes that all of them may hold.

#include <condition_variable>
#include <cstdint>
#include <memory>
#include <mutex>
#include <string>

#include "headrace/base/media.h"

namespace headrace {

using SharedBytes = std::shared_ptr<const std::string>;

// Rows are known by their place in the order.
class FetchBudget : public std::enable_shared_from_this<FetchBudget> {
 public:
  explicit FetchBudget(uint64_t most) : most_(most) {}

  [[nodiscard]] uint64_t largest_file() const { return most_ / 4; }

  // Waits until the row may have a buffer of this size, which counts for as long as it lives. Rows behind the first
  // share half of the budget, so they never keep it waiting. Throws Cancelled once this thread is to stop.
  std::shared_ptr<std::string> take(uint64_t bytes, int64_t row);

  // The first row that waits, and whether none is running. It may then have whatever it needs.
  void set_front(int64_t row, bool idle);

 private:
  uint64_t most_;
  std::mutex mutex_;
  std::condition_variable_any changed_;
  uint64_t held_ = 0;
  int64_t front_ = 0;
  bool idle_ = true;
};

// At a URL, the range may reach past the end. Null if the file is too large, or is missing or at fault, which its
// decoder will report. Throws what open_file_system() describes.
SharedBytes fetch(const FileRange& range, int64_t row, FetchBudget& budget);

}  // namespace headrace
