#include "headrace/base/file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <random>
#include <system_error>
#include <tuple>
#include <utility>

#include "headrace/base/error.h"
#include "headrace/base/resources.h"

namespace headrace {
namespace {

[[noreturn]] void fail(std::string_view action, const fs::path& path) {
  const std::error_code reason(errno, std::generic_category());
  check_resources(reason, path);
  throw Error("cannot {} {}: {}", action, path.string(), reason.message());
}

int open_flags(File::Mode mode) {
  if (mode == File::Mode::read) return O_RDONLY;
  return O_RDWR | O_CREAT | (mode == File::Mode::replace ? O_TRUNC : O_APPEND);
}

// How FUSE and network file systems say that they lack a call.
bool is_unsupported(int reason) {
  return reason == ENOSYS || reason == ENOTSUP || reason == EINVAL || reason == ENOLCK;
}

fs::path temporary_beside(const fs::path& path) {
  constexpr size_t kKeptOfName = 200;  // a name may have 255 bytes
  return path.parent_path() /
         fmt::format(".{}.{:08x}.tmp", path.filename().string().substr(0, kKeptOfName), std::random_device()());
}

void copy_whole(const File& source, const fs::path& to) {
  constexpr uint64_t kChunkBytes = 1 << 20;
  ::unlink(to.c_str());  // a bucket's mount may refuse to write over a file
  File copy(to, File::Mode::replace);
  std::string chunk;
  for (uint64_t offset = 0, size = source.size(); offset < size; offset += chunk.size()) {
    chunk.resize(std::min(kChunkBytes, size - offset));
    source.read_at(offset, std::as_writable_bytes(std::span(chunk)));
    copy.write(chunk);
  }
  copy.sync();
}

}  // namespace

File::File(fs::path path, Mode mode)
    : descriptor_(::open(path.c_str(), open_flags(mode) | O_CLOEXEC, 0666)), path_(std::move(path)) {
  if (descriptor_ < 0) fail(mode == Mode::read ? "read" : "write", path_);
}

File File::in_memory() {
  const int descriptor = memfd_create("headrace", MFD_CLOEXEC);
  if (descriptor < 0) fail("create", "a file in memory");
  return {descriptor, "a file in memory"};
}

File::File(File&& other) noexcept : descriptor_(std::exchange(other.descriptor_, -1)), path_(std::move(other.path_)) {}

File& File::operator=(File&& other) noexcept {
  std::swap(descriptor_, other.descriptor_);
  std::swap(path_, other.path_);
  return *this;
}

File::~File() {
  if (descriptor_ >= 0) ::close(descriptor_);
}

uint64_t File::size() const {
  struct stat status{};
  if (fstat(descriptor_, &status) != 0) fail("read", path_);
  return static_cast<uint64_t>(status.st_size);
}

void File::read_at(uint64_t offset, std::span<std::byte> out) const {
  while (!out.empty()) {
    const ssize_t count = TEMP_FAILURE_RETRY(pread(descriptor_, out.data(), out.size(), static_cast<off_t>(offset)));
    if (count < 0) fail("read", path_);
    if (count == 0) throw Error("cannot read {}: it ends early, at byte {}", path_.string(), offset);
    out = out.subspan(count);
    offset += count;
  }
}

void File::write(std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t count = TEMP_FAILURE_RETRY(::write(descriptor_, bytes.data(), bytes.size()));
    if (count < 0) fail("write", path_);
    bytes = bytes.subspan(count);
  }
}

void File::sync() {
  // Some network and FUSE file systems have no fsync, above all for folders.
  if (fsync(descriptor_) != 0 && !is_unsupported(errno)) fail("write", path_);
}

Mapping File::map() const {
  const size_t bytes = size();
  if (bytes == 0) return {};
  void* address = mmap(nullptr, bytes, PROT_READ, MAP_SHARED, descriptor_, 0);
  if (address == MAP_FAILED) fail("map", path_);
  return {.data = {static_cast<const std::byte*>(address), [=](const std::byte*) { munmap(address, bytes); }},
          .size = bytes};
}

bool File::try_lock() {
  if (flock(descriptor_, LOCK_EX | LOCK_NB) == 0 || is_unsupported(errno)) return true;
  if (errno != EWOULDBLOCK) fail("lock", path_);
  return false;
}

void File::lock() {
  if (TEMP_FAILURE_RETRY(flock(descriptor_, LOCK_EX)) != 0 && !is_unsupported(errno)) fail("lock", path_);
}

std::string read_file(const fs::path& path) {
  const File file(path, File::Mode::read);
  std::string bytes(file.size(), '\0');
  file.read_at(0, std::as_writable_bytes(std::span(bytes)));
  return bytes;
}

AtomicFile::AtomicFile(fs::path path) : path_(std::move(path)), file_(temporary_beside(path_), File::Mode::replace) {}

AtomicFile::~AtomicFile() {
  if (!committed_) ::unlink(file_.path().c_str());
}

void AtomicFile::commit() {
  file_.sync();
  if (::rename(file_.path().c_str(), path_.c_str()) != 0) {
    if (!is_unsupported(errno) && errno != EPERM && errno != EXDEV) fail("write", path_);
    // Such a mount stands for a bucket, where a file can be read only once it is closed, and then appears whole.
    const fs::path temporary = file_.path();
    std::ignore = File(std::move(file_));
    file_ = File(temporary, File::Mode::read);
    copy_whole(file_, path_);
    ::unlink(temporary.c_str());
  }
  committed_ = true;
  File(path_.has_parent_path() ? path_.parent_path() : ".", File::Mode::read).sync();
}

void write_file_atomically(const fs::path& path, std::string_view bytes) {
  AtomicFile atomic(path);
  atomic.file().write(bytes);
  atomic.commit();
}

}  // namespace headrace
