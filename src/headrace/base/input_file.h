#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "headrace/base/error.h"

namespace headrace {

// A bucket answered, and lacks the file or holds less of it than it did.
class MissingFile : public Error {
 public:
  using Error::Error;
};

// A local file, or one at a URL, for one thread to read. A URL is fetched in blocks that grow for as long as it is
// read in order, and then one block ahead, so it never holds more than 16 MiB beyond what is asked for.
class InputFile {
 public:
  // A `size` that a listing gave saves a request. This and read_at() throw what File does for a local file, and for a
  // URL, MissingFile or what open_file_system() describes.
  explicit InputFile(const std::filesystem::path& path, std::optional<uint64_t> size = {});
  ~InputFile();

  [[nodiscard]] uint64_t size() const { return size_; }

  // Fills `out` or throws.
  void read_at(uint64_t offset, std::span<std::byte> out);

 private:
  struct State;
  std::unique_ptr<State> state_;
  uint64_t size_ = 0;
};

enum class Disk : uint8_t { local, network, fuse, bucket };

// What holds a file or a folder, or would hold it.
Disk disk_of(const std::filesystem::path& path);

}  // namespace headrace
