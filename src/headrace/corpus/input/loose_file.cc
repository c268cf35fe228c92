#include "headrace/corpus/input/loose_file.h"

#include "headrace/base/error.h"
#include "headrace/base/file.h"
#include "headrace/base/file_system.h"
#include "headrace/base/resources.h"
#include "headrace/base/url.h"

namespace headrace {
namespace {

// Without the right to list, a bucket refuses a file that it lacks. If the keys are wrong, the recording will show it.
std::optional<std::string> fetch_transcript(const std::string& url) {
  try {
    return open_file_system(url)->read(url, 0, kMostTextBytes + 1);
  } catch (const UsageError&) {
    return std::nullopt;
  }
}

std::optional<std::string> transcript_beside(const fs::path& recording) {
  for (const std::string_view extension : {".txt", ".TXT"}) {
    const fs::path path = fmt::format("{}{}", without_extension(recording.native()), extension);
    if (path == recording) continue;
    std::optional<std::string> fetched;
    if (is_url(path.native())) {
      fetched = fetch_transcript(path);
      if (!fetched) continue;
    }
    std::error_code absent;
    const uint64_t size = fetched ? fetched->size() : fs::file_size(path, absent);
    if (absent) continue;
    if (size > kMostTextBytes) {
      throw RowError("{} is larger than {} MiB, so it is no transcript. Move it away", path.string(),
                     kMostTextBytes >> 20);
    }
    return fetched ? std::move(*fetched) : read_file(path);
  }
  return std::nullopt;
}

FoundRow row_of(const Entry& entry) {
  const fs::path path = entry.path();
  if (entry.kind == FileKind::other) {
    return failed_row(entry.name, fmt::format("cannot list {}. Check its permissions", path.string()));
  }
  try {
    return {.row = {.id = entry.name,
                    .media = {.bytes = FileRange{.path = path}, .name = entry.name},
                    .reference = entry.may_have_transcript ? transcript_beside(path) : std::nullopt},
            .origin = path.string(),
            .place = path.string()};
  } catch (const OutOfResources&) {
    throw;
  } catch (const Unreachable&) {
    throw;
  } catch (const Cancelled&) {
    throw;
  } catch (const Error& error) {
    return failed_row(entry.name, error.what());
  }
}

class OneRow final : public RowReader {
 public:
  explicit OneRow(FoundRow row) : row_(std::move(row)) {}

  std::optional<FoundRow> next() override { return std::exchange(row_, std::nullopt); }

 private:
  std::optional<FoundRow> row_;
};

}  // namespace

std::unique_ptr<RowReader> read_loose_file(const Entry& entry) { return std::make_unique<OneRow>(row_of(entry)); }

}  // namespace headrace
