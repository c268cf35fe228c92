#include <algorithm>
#include <array>

#include "headrace/base/ascii.h"
#include "headrace/base/background.h"
#include "headrace/base/error.h"
#include "headrace/base/file.h"
#include "headrace/base/input_file.h"
#include "headrace/base/url.h"
#include "headrace/corpus/output/export.h"
#include "headrace/corpus/output/layout.h"
#include "headrace/corpus/output/store.h"

namespace headrace {
namespace {

constexpr std::array<std::string_view, 8> kFormatNames{"jsonl", "csv", "tsv", "parquet", "openai", "srt", "vtt", "txt"};

std::optional<ExportFormat> format_named(std::string_view name) {
  const auto* found = std::ranges::find(kFormatNames, ascii_lower(name));
  if (found == kFormatNames.end()) return std::nullopt;
  return static_cast<ExportFormat>(found - kFormatNames.begin());
}

std::optional<ExportFormat> format_of(const fs::path& file) {
  const std::string extension = file.extension();
  return extension.empty() ? std::nullopt : format_named(extension.substr(1));
}

ExportFormat choose_format(const fs::path& destination, std::string_view name) {
  if (!name.empty()) {
    if (const auto format = format_named(name)) return *format;
    throw UsageError("There is no format \"{}\". Choose jsonl, csv, tsv, parquet, openai, srt, vtt or txt.", name);
  }
  if (const auto format = format_of(destination)) return *format;
  throw UsageError(
      "Cannot tell what to write to {}. Name a file that ends in .jsonl, .csv, .tsv or .parquet, or for one row in "
      ".srt, "
      ".vtt or .txt. For a file for each id, run headrace export with a folder and --format srt, vtt or txt.",
      destination.string());
}

ExportFormat choose_format_for_input(const fs::path& destination, std::string_view name) {
  const auto format = name.empty() ? format_of(destination) : format_named(name);
  if (format && (is_table(*format) || format == ExportFormat::txt)) return *format;
  throw UsageError("Cannot write the table to {}{}{}. Name a file that ends in .csv, .tsv, .jsonl, .parquet or .txt.",
                   destination.string(), name.empty() ? "" : " as ", name);
}

// With links followed, and no separator at the end.
fs::path resolved(const fs::path& named) {
  refuse_broken_url(named.native());
  fs::path path = plain_name(named.native());
  if (is_url(path.native())) return path;
  std::error_code code;
  const fs::path whole = fs::weakly_canonical(fs::absolute(path), code);
  if (code) throw UsageError("Cannot use {}: {}. Choose another place.", path.string(), code.message());
  return whole.has_filename() ? whole : whole.parent_path();
}

// Readers take every file under an output folder for a part, and its side folders hold what a resume relies on.
bool disturbs_output(const fs::path& folder, const fs::path& path, const fs::path& directory) {
  if (std::ranges::mismatch(folder, path).in1 == folder.end()) return true;
  const auto marks = [](const fs::path& name) { return layout::marks_output(name.native()); };
  return std::ranges::any_of(directory, marks) || std::ranges::any_of(open_store(directory)->list("."), marks);
}

bool can_be_file(const fs::path& path) {
  if (is_url(path.native())) return bucket_of(path.native()) != path.native();
  std::error_code code;
  return !fs::exists(path, code) || fs::is_regular_file(path, code);
}

}  // namespace

ExportTarget check_export(const std::string& folder, const fs::path& destination, std::string_view format,
                          std::vector<std::string> added_columns) {
  open_store(folder);
  if (destination.empty()) throw UsageError("Cannot export to \"\". Name a file or a folder.");
  ExportTarget target{.path = resolved(destination),
                      .format = (added_columns.empty() ? choose_format : choose_format_for_input)(destination, format),
                      .added_columns = std::move(added_columns)};
  if (target.format == ExportFormat::openai) target.added_columns.clear();
  const bool one_file = target.holds_every_row() || format_of(destination) == target.format;
  target.is_folder = !one_file;
  const fs::path directory = one_file ? target.path.parent_path() : target.path;
  if (one_file && !can_be_file(target.path)) {
    throw UsageError("{} is not a plain file. Name a file to export to.", destination.string());
  }
  if (disturbs_output(resolved(folder), target.path, directory)) {
    throw UsageError(
        "{} is within an output folder, whose readers would take it for a part. Export to a place outside it.",
        destination.string());
  }
  open_store(directory)->check_writable();
  if (const Disk disk = disk_of(directory); disk == Disk::bucket || disk == Disk::fuse) {
    target.stage = std::make_shared<const TemporaryFolder>();
    target.final_folder = directory;
    target.path = one_file ? target.stage->path() / target.path.filename() : target.stage->path();
    check_folder_writable(target.stage->path());
  }
  return target;
}

void deliver_export(const ExportTarget& target) {
  if (!target.stage) return;
  const std::vector<std::string> names = open_store(target.stage->path())->list(".");
  const std::unique_ptr<Store> store = open_store(target.final_folder);
  for_each_at_once(names.size(), [&](size_t at) {
    const Mapping file = File(target.stage->path() / names[at], File::Mode::read).map();
    store->put(names[at], {reinterpret_cast<const char*>(file.data.get()), file.size});
  });
}

}  // namespace headrace
