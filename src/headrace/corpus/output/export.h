#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "headrace/base/temporary_folder.h"
#include "headrace/corpus/output/input_log.h"

namespace headrace {

// The first five hold a table, the fifth as the output of an OpenAI batch. The others hold one row's text.
enum class ExportFormat : uint8_t { jsonl, csv, tsv, parquet, openai, srt, vtt, txt };

constexpr bool is_table(ExportFormat format) { return format <= ExportFormat::openai; }

struct ExportTarget {
  std::filesystem::path path;
  ExportFormat format = ExportFormat::jsonl;
  bool is_folder = false;  // of transcripts, with a file for each id
  // With any, the export is the input's own table with these results, `flags` and `error` after its columns, and txt
  // is the first of them with a line for each row.
  std::vector<std::string> added_columns;
  char delimiter = ',';  // of csv
  bool byte_order_mark = false;
  // For a bucket or a FUSE mount, `path` lies in this local folder, whose files deliver_export() copies to that one.
  std::shared_ptr<const TemporaryFolder> stage;
  std::string final_folder;

  [[nodiscard]] bool holds_every_row() const { return is_table(format) || !added_columns.empty(); }
  [[nodiscard]] bool holds_one_row() const { return !holds_every_row() && !is_folder; }
};

struct ExportCounts {
  int64_t rows = 0;              // written
  int64_t failed_rows = 0;       // error rows: among `rows` in a table, else left out
  int64_t missing_rows = 0;      // ids that were asked for and have no row yet
  int64_t unreadable_parts = 0;  // passed over, each with a warning
};

// Checks where an export of `folder` is to go; the folder need not exist yet. An empty `format` is taken from the
// destination's extension. Throws UsageError if it is unknown, or if the destination cannot be written or would
// replace or disturb the files of an output folder. Leaves nothing behind.
ExportTarget check_export(const std::string& folder, const std::filesystem::path& destination,
                          std::string_view format = {}, std::vector<std::string> added_columns = {});

// For whoever writes to the target's path itself. The two below call it.
void deliver_export(const ExportTarget& target);

// One row for each id, in the order of the parts. Throws UsageError if the target holds one row, unless the folder is
// exactly one success.
ExportCounts export_folder(const std::string& folder, const ExportTarget& target);

// One row for each of the input's, in its order. Without added_columns, a table has the input's columns between the
// id and the results. A table repeats the row of a repeated id. Throws Cancelled once `interrupted` says so.
ExportCounts export_in_order(const std::string& folder, const ExportTarget& target, InputLog& input,
                             const std::function<bool()>& interrupted = {});

}  // namespace headrace
