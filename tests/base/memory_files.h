#pragma once

#include <algorithm>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "headrace/base/file_system.h"

namespace headrace {

// Serves mem:// for reading, and notes each read. The newest one is the one that is asked.
class MemoryFiles final : public FileSystem {
 public:
  static std::shared_ptr<MemoryFiles> serve(std::map<std::string, std::string> files) {
    auto system = std::make_shared<MemoryFiles>();
    system->files_ = std::move(files);
    add_file_systems([weak = std::weak_ptr(system)](const std::string& url) -> std::shared_ptr<FileSystem> {
      return url.starts_with("mem://") ? weak.lock() : nullptr;
    });
    return system;
  }

  [[nodiscard]] std::optional<FileEntry> find(const std::string& url) const override {
    if (!files_.contains(url)) return std::nullopt;
    return FileEntry{.url = url, .size = files_.at(url).size()};
  }

  [[nodiscard]] std::optional<std::string> read(const std::string& url, uint64_t offset,
                                                std::optional<uint64_t> size) const override {
    if (url.ends_with("down")) throw Unreachable("{} is down", url);
    if (!files_.contains(url)) return std::nullopt;
    const std::string& file = files_.at(url);
    std::string bytes = file.substr(std::min(offset, file.size()), size.value_or(file.size()));
    const std::scoped_lock lock(mutex_);
    reads_.push_back(bytes.size());
    return bytes;
  }

  [[nodiscard]] std::vector<FileEntry> list(const std::string& /*folder*/, bool /*recursive*/) const override {
    throw Error("no listing");
  }
  void write(const std::string& /*url*/, std::string_view /*bytes*/) override { throw Error("read-only"); }
  void remove(const std::string& /*url*/) override { throw Error("read-only"); }

  // The size of each.
  [[nodiscard]] std::vector<size_t> reads() const {
    const std::scoped_lock lock(mutex_);
    return reads_;
  }

 private:
  std::map<std::string, std::string> files_;
  mutable std::mutex mutex_;
  mutable std::vector<size_t> reads_;
};

// No stretch of it is like another.
inline std::string counting_bytes(size_t size) {
  std::string bytes;
  for (size_t number = 0; bytes.size() < size; ++number) bytes += std::to_string(number) + ' ';
  bytes.resize(size);
  return bytes;
}

}  // namespace headrace
