#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "headrace/base/file.h"

namespace headrace {

// The lines of a file of any size. They end with LF, CRLF or CR.
class Lines {
 public:
  // Of a line longer than `most_bytes`, one byte more than that is given.
  Lines(const fs::path& path, size_t most_bytes);  // or a URL
  Lines(std::shared_ptr<const File> file, size_t most_bytes);

  // Valid until the next call.
  std::optional<std::string_view> next();

  // Of the line last given, from 1.
  [[nodiscard]] int64_t number() const { return number_; }

 private:
  bool refill();

  std::function<void(uint64_t offset, std::span<std::byte> out)> read_at_;
  size_t most_bytes_;
  uint64_t size_ = 0;
  uint64_t offset_ = 0;
  std::string buffer_;
  std::string_view unread_;
  std::string line_;
  int64_t number_ = 0;
  bool after_cr_ = false;
};

}  // namespace headrace
