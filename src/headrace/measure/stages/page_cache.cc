#include "headrace/measure/stages/page_cache.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <vector>

namespace headrace {
namespace {

constexpr int64_t kWindowBytes = int64_t{1} << 30;

// If the file cannot be opened, every call on the descriptor fails.
struct Descriptor {
  explicit Descriptor(const std::filesystem::path& path)
      : number(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() {
    if (number >= 0) close(number);
  }

  int number;
};

int64_t pages_of(int64_t bytes) { return (bytes + getpagesize() - 1) / getpagesize(); }

std::optional<int64_t> cached_pages(const Descriptor& file, int64_t offset, int64_t bytes) {
  std::vector<unsigned char> pages(pages_of(bytes));
  void* mapped = mmap(nullptr, bytes, PROT_READ, MAP_SHARED, file.number, offset);
  if (mapped == MAP_FAILED) return std::nullopt;
  const bool told = mincore(mapped, bytes, pages.data()) == 0;
  munmap(mapped, bytes);
  if (!told) return std::nullopt;
  return std::ranges::count_if(pages, [](unsigned char page) { return (page & 1) != 0; });
}

}  // namespace

std::optional<double> cached_share(const std::filesystem::path& path) {
  const Descriptor file(path);
  struct stat status{};
  if (file.number < 0 || fstat(file.number, &status) != 0 || status.st_size == 0) return std::nullopt;
  // When the kernel will not tell, it claims to have every page, even one far past the end.
  if (cached_pages(file, (status.st_size / kWindowBytes + 2) * kWindowBytes, 1) != 0) return std::nullopt;
  int64_t cached = 0;
  for (int64_t offset = 0; offset < status.st_size; offset += kWindowBytes) {
    const std::optional<int64_t> pages = cached_pages(file, offset, std::min(kWindowBytes, status.st_size - offset));
    if (!pages) return std::nullopt;
    cached += *pages;
  }
  return static_cast<double>(cached) / static_cast<double>(pages_of(status.st_size));
}

void evict_from_cache(const std::filesystem::path& path) {
  const Descriptor file(path);
  if (file.number < 0) return;
  fdatasync(file.number);  // pages that are still to be written would stay
  posix_fadvise(file.number, 0, 0, POSIX_FADV_DONTNEED);
}

uint64_t bytes_from_disk() {
  constexpr uint64_t kBlockBytes = 512;
  rusage usage{};
  getrusage(RUSAGE_THREAD, &usage);
  return usage.ru_inblock * kBlockBytes;
}

}  // namespace headrace
