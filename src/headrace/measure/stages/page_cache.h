#pragma once

// The kernel's copies of a file's pages. A URL has none.

#include <cstdint>
#include <filesystem>
#include <optional>

namespace headrace {

// From 0 to 1. Nothing for an empty file, or if the kernel will not tell: it tells only those who own the file or may
// write to it.
std::optional<double> cached_share(const std::filesystem::path& path);

// Drops the pages that nobody has mapped. It takes no rights beyond reading, and does nothing to a disk in memory.
void evict_from_cache(const std::filesystem::path& path);

// What this thread has had read from local disks, read-ahead included.
uint64_t bytes_from_disk();

}  // namespace headrace
