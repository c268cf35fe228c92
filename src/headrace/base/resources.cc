#include "headrace/base/resources.h"

#include <sys/resource.h>

namespace headrace {

void check_resources(std::error_code failure, const std::filesystem::path& path) {
  if (failure == std::errc::not_connected) {
    throw OutOfResources("cannot use {}: its FUSE mount has ended. Mount it, then run the command again",
                         path.string());
  }
  const bool files = failure == std::errc::too_many_files_open || failure == std::errc::too_many_files_open_in_system;
  if (!files && failure != std::errc::not_enough_memory) return;
  throw OutOfResources("cannot use {}: {}. Lower --batch or {}, then run the command again", path.string(),
                       failure.message(), files ? "raise the limit on open files" : "free some memory");
}

void raise_open_file_limit() {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);  // if it fails, the old limit may still do
}

}  // namespace headrace
