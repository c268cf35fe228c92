#include "headrace/corpus/input/lines.h"

#include <algorithm>
#include <utility>

#include "headrace/base/input_file.h"

namespace headrace {

Lines::Lines(const fs::path& path, size_t most_bytes) : most_bytes_(most_bytes) {
  const auto file = std::make_shared<InputFile>(path);
  read_at_ = std::bind_front(&InputFile::read_at, file);
  size_ = file->size();
}

Lines::Lines(std::shared_ptr<const File> file, size_t most_bytes) : most_bytes_(most_bytes), size_(file->size()) {
  read_at_ = std::bind_front(&File::read_at, std::move(file));
}

std::optional<std::string_view> Lines::next() {
  line_.clear();
  bool ended = false;
  while (!ended && (!unread_.empty() || refill())) {
    if (std::exchange(after_cr_, false) && unread_.starts_with('\n')) unread_.remove_prefix(1);
    const size_t length =
        std::ranges::find_if(unread_, [](char c) { return c == '\n' || c == '\r'; }) - unread_.begin();
    line_ += unread_.substr(0, std::min(length, most_bytes_ + 1 - line_.size()));
    ended = length < unread_.size();
    after_cr_ = ended && unread_[length] == '\r';
    unread_.remove_prefix(ended ? length + 1 : length);
  }
  if (!ended && line_.empty()) return std::nullopt;
  ++number_;
  return line_;
}

bool Lines::refill() {
  constexpr uint64_t kBufferBytes = 64 << 10;
  buffer_.resize(std::min(kBufferBytes, size_ - offset_));
  read_at_(offset_, std::as_writable_bytes(std::span(buffer_)));
  offset_ += buffer_.size();
  unread_ = buffer_;
  return !unread_.empty();
}

}  // namespace headrace
