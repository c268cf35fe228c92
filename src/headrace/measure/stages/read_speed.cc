#include "headrace/measure/stages/read_speed.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "headrace/base/file_system.h"
#include "headrace/base/signals.h"
#include "headrace/base/system.h"
#include "headrace/corpus/input/ids.h"
#include "headrace/measure/stages/page_cache.h"
#include "headrace/measure/statistics.h"

namespace headrace {
namespace {

// Small enough to stay in a core's cache.
constexpr uint64_t kBlockBytes = 256 << 10;
constexpr size_t kMostBars = 50;

void read_whole(const Entry& entry, FileRead& read) {
  std::vector<std::byte> block(std::min(kBlockBytes, std::max<uint64_t>(entry.listed_size, 1)));
  const Stopwatch clock;
  InputFile file(entry.path(), entry.known_size());
  while (read.bytes < file.size()) {
    if (DeferredInterrupt::requested()) throw Cancelled();
    const uint64_t count = std::min<uint64_t>(block.size(), file.size() - read.bytes);
    file.read_at(read.bytes, std::span(block).first(count));
    if (read.bytes == 0) read.first_byte_seconds = clock.seconds();
    read.bytes += count;
  }
  read.seconds = clock.seconds();
}

double mb_per_sec(uint64_t bytes, double seconds) {
  return seconds > 0 ? static_cast<double>(bytes) / 1e6 / seconds : 0;
}

bool mostly_cached(const FileRead& read) { return read.cached_share.value_or(0) > 0.5; }

std::string cache_cell(const FileRead& read) {
  if (!read.cached_share) return read.bytes > 0 ? "unknown" : "";
  if (*read.cached_share < 0.01) return "no";
  return *read.cached_share > 0.99 ? "yes" : fmt::format("{:.0f}%", 100 * *read.cached_share);
}

ReportNote totals_note(const std::vector<FileRead>& reads) {
  uint64_t bytes = 0;
  double seconds = 0;
  std::vector<double> waits;
  for (const FileRead& read : reads) {
    bytes += read.bytes;
    seconds += read.seconds;
    waits.push_back(read.first_byte_seconds);
  }
  return {fmt::format("In all, {:.1f} MB in {:.3f} s: {:.1f} MB/s. The first bytes took a median of {:.2f} ms.",
                      static_cast<double>(bytes) / 1e6, seconds, mb_per_sec(bytes, seconds), 1e3 * median(waits))};
}

void add_cache_notes(const std::vector<FileRead>& reads, bool cold, std::vector<ReportBlock>& blocks) {
  if (const auto cached = std::ranges::count_if(reads, mostly_cached); cached > 0) {
    blocks.emplace_back(ReportNote{
        fmt::format("The page cache served {} of the {} files, so that is the speed of memory. {}", cached,
                    reads.size(),
                    cold ? "They could not be dropped from it: their disk is in memory, or a program has them mapped."
                         : "--cold drops them from it first."),
        true});
  }
  if (std::ranges::any_of(reads, [](const FileRead& read) { return read.disk != Disk::local; })) {
    blocks.emplace_back(ReportNote{"A server or a mount may have a cache of its own, which cannot be seen from here."});
  }
}

}  // namespace

FileRead time_read(const Entry& entry, bool cold) {
  FileRead read = {.path = escape_invalid_utf8(entry.path().native()), .disk = disk_of(entry.path())};
  if (cold && read.disk != Disk::bucket) evict_from_cache(entry.path());
  read.cached_share = read.disk == Disk::bucket ? 0 : cached_share(entry.path());
  const uint64_t before = bytes_from_disk();
  try {
    read_whole(entry, read);
  } catch (const Cancelled&) {
    throw;
  } catch (const Unreachable&) {
    throw;
  } catch (const Error& error) {
    return {.path = read.path, .disk = read.disk, .error = escape_invalid_utf8(error.what())};
  }
  // Another user's file: what the disk did not give came from the cache.
  if (!read.cached_share && read.disk == Disk::local && read.bytes > 0) {
    read.cached_share =
        std::max(0.0, 1 - static_cast<double>(bytes_from_disk() - before) / static_cast<double>(read.bytes));
  }
  return read;
}

ReportJson read_json(const std::vector<FileRead>& reads) {
  ReportJson results = ReportJson::array();
  for (const FileRead& read : reads) {
    results.push_back({{"path", read.path},
                       {"bytes", read.bytes},
                       {"seconds", read.seconds},
                       {"mb_per_sec", mb_per_sec(read.bytes, read.seconds)},
                       {"first_byte_s", read.first_byte_seconds},
                       {"cached", read.cached_share ? ReportJson(mostly_cached(read)) : ReportJson()},
                       {"cached_share", read.cached_share ? ReportJson(*read.cached_share) : ReportJson()},
                       {"disk", std::array{"local", "network", "fuse", "bucket"}[static_cast<size_t>(read.disk)]},
                       {"error", read.error.empty() ? ReportJson() : ReportJson(read.error)}});
  }
  return results;
}

std::vector<ReportBlock> describe_reads(const std::vector<FileRead>& reads, bool cold) {
  ReportTable table = {.title = "Files", .columns = {"file", "MB", "seconds", "MB/s", "first bytes, ms", "page cache"}};
  ReportBars bars = {.title = reads.size() > kMostBars ? "The slowest files" : "Speed by file", .unit = "MB/s"};
  std::vector<FileRead> whole;
  std::vector<ReportBlock> failures;
  for (const FileRead& read : reads) {
    if (!read.error.empty()) {
      failures.emplace_back(ReportNote{read.error, true});
      continue;
    }
    const double speed = mb_per_sec(read.bytes, read.seconds);
    table.rows.push_back({read.path, fmt::format("{:.2f}", static_cast<double>(read.bytes) / 1e6),
                          fmt::format("{:.4f}", read.seconds), fmt::format("{:.1f}", speed),
                          fmt::format("{:.2f}", 1e3 * read.first_byte_seconds), cache_cell(read)});
    bars.bars.emplace_back(base_name(read.path), speed);
    whole.push_back(read);
  }
  if (whole.empty()) return failures;
  if (bars.bars.size() > kMostBars) {
    std::ranges::sort(bars.bars, {}, [](const auto& bar) { return bar.second; });
    bars.bars.resize(kMostBars);
  }
  std::vector<ReportBlock> blocks = {std::move(table), totals_note(whole)};
  add_cache_notes(whole, cold, blocks);
  blocks.insert(blocks.end(), failures.begin(), failures.end());
  blocks.emplace_back(std::move(bars));
  return blocks;
}

}  // namespace headrace
