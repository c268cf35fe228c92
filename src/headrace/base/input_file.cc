#include "headrace/base/input_file.h"

#include <linux/magic.h>
#include <sys/vfs.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "headrace/base/background.h"
#include "headrace/base/file.h"
#include "headrace/base/file_system.h"
#include "headrace/base/url.h"

namespace headrace {
namespace {

// A request costs about as much time as a few megabytes do.
constexpr uint64_t kFirstBlockBytes = 256 << 10;
constexpr uint64_t kLargestBlockBytes = 8 << 20;

}  // namespace

struct InputFile::State {
  [[nodiscard]] std::string fetch(uint64_t offset, uint64_t count) const {
    std::optional<std::string> bytes = system->read(url, offset, count);
    if (!bytes) throw MissingFile("cannot read {}: No such file", url);
    if (bytes->size() != count)
      throw MissingFile("cannot read {}: it ends early, at byte {}", url, offset + bytes->size());
    return std::move(*bytes);
  }

  // Makes the block hold the byte at `offset`.
  void load(uint64_t offset, uint64_t wanted, uint64_t size) {
    const uint64_t end = start + block.size();
    const bool onward = !block.empty() && offset >= end && offset - end < kLargestBlockBytes / 2;
    block_bytes = onward ? std::min(block_bytes * 4, kLargestBlockBytes) : kFirstBlockBytes;
    block = {};
    std::optional<Background<std::string>> coming = std::exchange(next, std::nullopt);
    if (coming && onward) {
      start = end;
      block = coming->get();
    } else {
      // Formats keep their index at the end, so a block there reaches back.
      start = std::min(offset, size - std::min(size, kFirstBlockBytes));
      block = fetch(start, std::min(std::max(block_bytes, offset - start + wanted), size - start));
    }
    const uint64_t from = start + block.size();
    if (block_bytes == kLargestBlockBytes && from < size) {
      next.emplace([this, from, size] { return fetch(from, std::min(kLargestBlockBytes, size - from)); });
    }
  }

  std::optional<File> file;

  std::string url;
  std::shared_ptr<FileSystem> system;
  std::string block;
  uint64_t start = 0;
  uint64_t block_bytes = kFirstBlockBytes;
  std::optional<Background<std::string>> next;  // the block after this one
};

InputFile::InputFile(const fs::path& path, std::optional<uint64_t> size) : state_(std::make_unique<State>()) {
  if (!is_url(path.native())) {
    size_ = state_->file.emplace(path, File::Mode::read).size();
    return;
  }
  state_->url = path;
  state_->system = open_file_system(path);
  if (!size) {
    const std::optional<FileEntry> found = state_->system->find(path);
    if (!found || found->folder) throw MissingFile("cannot read {}: No such file", path.string());
    size = found->size;
  }
  size_ = *size;
}

InputFile::~InputFile() = default;

void InputFile::read_at(uint64_t offset, std::span<std::byte> out) {
  State& state = *state_;
  if (state.file) return state.file->read_at(offset, out);
  while (!out.empty()) {
    if (offset >= size_) throw MissingFile("cannot read {}: it ends early, at byte {}", state.url, size_);
    if (offset < state.start || offset - state.start >= state.block.size()) state.load(offset, out.size(), size_);
    const size_t count = std::min(out.size(), state.block.size() - (offset - state.start));
    std::memcpy(out.data(), state.block.data() + (offset - state.start), count);
    out = out.subspan(count);
    offset += count;
  }
}

Disk disk_of(const fs::path& path) {
  if (is_url(path.native())) return Disk::bucket;
  // From statfs(2), where the kernel's header lacks them: FUSE; and Ceph, CIFS, SMB2, Lustre and GPFS.
  constexpr uint32_t kFuse = 0x65735546;
  constexpr std::array<uint32_t, 8> kNetworks{NFS_SUPER_MAGIC, V9FS_MAGIC, AFS_SUPER_MAGIC, 0x00c36400,
                                              0xff534d42,      0xfe534d42, 0x0bd00bd0,      0x47504653};
  struct statfs status{};
  for (fs::path nearest = path; statfs(nearest.empty() ? "." : nearest.c_str(), &status) != 0;) {
    if (!nearest.has_relative_path()) return Disk::local;
    nearest = nearest.parent_path();
  }
  const auto type = static_cast<uint32_t>(status.f_type);
  if (type == kFuse) return Disk::fuse;
  return std::ranges::find(kNetworks, type) != kNetworks.end() ? Disk::network : Disk::local;
}

}  // namespace headrace
