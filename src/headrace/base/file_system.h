#pragma once

// Files that are named by a URL, such as s3://bucket/clips/a.mp4.

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "headrace/base/error.h"

namespace headrace {

// The place could not be reached, or answered with a passing fault. Asking again may help, and no row is to blame.
class Unreachable : public Error {
 public:
  using Error::Error;
};

struct FileEntry {
  std::string url;
  bool folder = false;
  uint64_t size = 0;
};

// Safe from several threads. Each call is one attempt. It throws Unreachable, or UsageError if the keys are refused or
// the bucket does not exist.
class FileSystem {
 public:
  virtual ~FileSystem() = default;

  // Nothing if there is no such file or folder.
  [[nodiscard]] virtual std::optional<FileEntry> find(const std::string& url) const = 0;
  // In any order; none if there is no such folder. If `recursive`, only files.
  [[nodiscard]] virtual std::vector<FileEntry> list(const std::string& folder, bool recursive) const = 0;
  // At most `size` bytes, or all that follow. Nothing if there is no such file.
  [[nodiscard]] virtual std::optional<std::string> read(const std::string& url, uint64_t offset,
                                                        std::optional<uint64_t> size) const = 0;
  // The file appears whole or not at all, with any folders that it needs.
  virtual void write(const std::string& url, std::string_view bytes) = 0;
  // A file that is already gone is no failure.
  virtual void remove(const std::string& url) = 0;
};

// Returns null for a URL that it does not serve. It may throw UsageError.
using FileSystemOpener = std::function<std::shared_ptr<FileSystem>(const std::string& url)>;

// The opener that was added last is asked first. The Python package adds one for fsspec.
// It is asked each time that a file is opened, from any thread, so it keeps whatever is slow to make.
void add_file_systems(FileSystemOpener opener);
// The same, but asked after all the others.
void add_default_file_systems(FileSystemOpener opener);

// The file system of a URL, with calls that are tried again: a few times if its bucket has never answered, and else
// for $HEADRACE_BUCKET_PATIENCE seconds. After that they throw Unreachable, or after Ctrl-C, Cancelled. Throws
// UsageError for a URL that nothing serves. See also url.h and input_file.h.
std::shared_ptr<FileSystem> open_file_system(const std::string& url);

}  // namespace headrace
