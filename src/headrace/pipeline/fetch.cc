#include "headrace/pipeline/fetch.h"

#include <algorithm>

#include "headrace/base/background.h"
#include "headrace/base/file.h"
#include "headrace/base/file_system.h"
#include "headrace/base/url.h"

namespace headrace {
namespace {

// A file that is smaller takes one request, as its size need not be asked.
constexpr uint64_t kFirstBytes = 2 << 20;

SharedBytes fetch_file(const FileRange& range, int64_t row, FetchBudget& budget) {
  std::error_code no_plain_file;
  const uint64_t whole = fs::file_size(range.path, no_plain_file);
  const uint64_t size = range.size.value_or(whole - std::min(whole, range.offset));
  if (no_plain_file || size > budget.largest_file()) return nullptr;
  const std::shared_ptr<std::string> bytes = budget.take(size, row);
  bytes->resize(size);
  try {
    File(range.path, File::Mode::read).read_at(range.offset, std::as_writable_bytes(std::span(*bytes)));
  } catch (const Error&) {
    return nullptr;
  }
  return bytes;
}

SharedBytes fetch_url(const FileRange& range, int64_t row, FetchBudget& budget) {
  const std::shared_ptr<FileSystem> system = open_file_system(range.path);
  std::optional<std::string> first = "";
  uint64_t size = range.size.value_or(0);
  if (!range.size) {
    first = system->read(range.path, range.offset, kFirstBytes);
    if (!first) return nullptr;
    size = first->size();
    if (size == kFirstBytes) {
      const uint64_t whole = system->find(range.path).value_or(FileEntry()).size;
      if (whole < range.offset + size) return nullptr;
      size = whole - range.offset;
    }
  }
  if (size > budget.largest_file()) return nullptr;
  const std::shared_ptr<std::string> bytes = budget.take(size, row);
  if (size == first->size()) {
    *bytes = std::move(*first);
    return bytes;
  }
  std::optional<std::string> rest = system->read(range.path, range.offset + first->size(), size - first->size());
  if (!rest) return nullptr;
  *bytes = first->empty() ? std::move(*rest) : *first + *rest;
  return bytes;
}

}  // namespace

std::shared_ptr<std::string> FetchBudget::take(uint64_t bytes, int64_t row) {
  std::unique_lock lock(mutex_);
  const auto fits = [&] { return row <= front_ ? idle_ || held_ + bytes <= most_ : held_ + bytes <= most_ / 2; };
  if (!changed_.wait(lock, this_thread_stop(), fits)) throw Cancelled();
  held_ += bytes;
  lock.unlock();
  return {new std::string, [budget = shared_from_this(), bytes](std::string* buffer) {
            delete buffer;
            const std::scoped_lock freeing(budget->mutex_);
            budget->held_ -= bytes;
            budget->changed_.notify_all();
          }};
}

void FetchBudget::set_front(int64_t row, bool idle) {
  const std::scoped_lock lock(mutex_);
  if (row == front_ && idle == idle_) return;
  front_ = row;
  idle_ = idle;
  changed_.notify_all();
}

SharedBytes fetch(const FileRange& range, int64_t row, FetchBudget& budget) {
  return is_url(range.path.native()) ? fetch_url(range, row, budget) : fetch_file(range, row, budget);
}

}  // namespace headrace
