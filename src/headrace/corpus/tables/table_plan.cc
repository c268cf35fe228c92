#include "headrace/corpus/tables/table_plan.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <map>

#include "headrace/base/ascii.h"
#include "headrace/base/error.h"
#include "headrace/base/file_system.h"
#include "headrace/base/log.h"
#include "headrace/base/resources.h"
#include "headrace/base/url.h"
#include "headrace/corpus/buckets/s3.h"
#include "headrace/corpus/input/ids.h"
#include "headrace/corpus/input/listing.h"
#include "headrace/corpus/tables/choose_columns.h"

namespace headrace {
namespace {

struct Input {
  std::string name;
  fs::path path;
};

bool has_any_extension(std::string_view name, std::initializer_list<std::string_view> extensions) {
  return std::ranges::any_of(extensions, [&](std::string_view extension) { return has_extension(name, extension); });
}

std::vector<Input> list_tables(const std::string& argument) {
  const std::string input = plain_name(argument);
  if (input == "-") return {{"stdin", input}};
  std::error_code missing;
  const fs::file_status status = fs::status(input, missing);
  use_buckets();
  if (is_url(input) ? open_file_system(input)->find(input).value_or(FileEntry()).folder : fs::is_directory(status)) {
    throw UsageError("{} is a folder. Name its tables, or give a quoted pattern such as '{}'.", input,
                     (fs::path(input) / "*.csv").string());
  }
  if (fs::is_other(status)) return {{input, input}};
  const Listing listing = list_input(input);
  if (listing.skipped > 0 || listing.entries.empty() || !std::ranges::all_of(listing.entries, &Entry::named)) {
    throw UsageError("the pattern {} must end in the tables' extension, as *.csv does.", input);
  }
  std::vector<Input> tables;
  tables.reserve(listing.entries.size());
  for (const Entry& entry : listing.entries) tables.push_back({entry.name, entry.path()});
  return tables;
}

// One that the table must have, if any is known.
std::string asked_column(const TextOptions& options) {
  if (!options.prompt) return options.column;
  const PromptOptions& prompt = *options.prompt;
  if (prompt.text && !prompt.text->names().empty()) return prompt.text->names()[0];
  return prompt.media_columns.empty() ? "" : prompt.media_columns[0];
}

// Whether the prompt needs no more than a line of plain text has, and the first line is no header with that column.
bool fits_plain_lines(const PromptOptions& prompt, std::string_view first_line) {
  const auto is_text = [](std::string_view name) { return ascii_lower(trim(name, " \"")) == kTextColumn; };
  if (!prompt.media_columns.empty()) return false;
  if (!prompt.text) return true;
  for (size_t start = 0; start < first_line.size();) {
    const size_t end = std::min(first_line.find_first_of(",;\t|", start), first_line.size());
    if (is_text(first_line.substr(start, end - start))) return false;
    start = end + 1;
  }
  return std::ranges::all_of(prompt.text->names(), is_text);
}

// Where the name does not tell, as with a pipe or Excel's "Unicode text", asking for a column means a table.
TableFormat format_of(const std::string& name, const TextFile& file, const TextOptions& options) {
  if (options.format) return *options.format;
  if (has_any_extension(name, {"csv", "tsv", "tab"}) || options.delimiter != '\0') return TableFormat::delimited;
  if (kind_of(name) == FileKind::manifest) return TableFormat::jsonl;
  if (options.column.empty() && !options.prompt) return TableFormat::txt;
  Lines lines = file.lines();
  const std::string_view first = trim(without_bom(lines.next().value_or("")));
  if (first.starts_with('{')) return TableFormat::jsonl;
  return options.prompt && fits_plain_lines(*options.prompt, first) ? TableFormat::txt : TableFormat::delimited;
}

TextTable open_table(const Input& input, const TextOptions& options) {
  if (options.format ? options.format == TableFormat::parquet : kind_of(input.name) == FileKind::parquet) {
    return open_parquet(input.path, input.name);
  }
  if (!options.format && has_any_extension(input.name, {"xlsx", "xlsm", "xls", "ods", "numbers"})) {
    throw UsageError("{} is a workbook. Save its sheet as \"CSV UTF-8\", and name that file.", input.name);
  }
  if (has_any_extension(input.name, {"gz", "bz2", "xz", "zst", "zip"})) {
    throw UsageError("{} is compressed. Unpack it, or pipe it in with - as the input.", input.name);
  }
  const TextFile file(input.path, input.name, options.encoding);
  const TableFormat format = format_of(input.name, file, options);
  if (format == TableFormat::delimited)
    return open_delimited(file, input.name, asked_column(options), options.delimiter);
  return format == TableFormat::jsonl ? open_json_lines(file, input.name) : open_plain_text(file);
}

TextTable table_of_one_row(const std::string& text) {
  const auto read = [text](std::span<const size_t> /*wanted*/, bool /*whole*/) -> TableRows {
    return [row = std::optional(TableRow{.number = 1, .fields = text_fields({kTextColumn}, {text})})]() mutable {
      return std::exchange(row, std::nullopt);
    };
  };
  return {.columns = {kTextColumn}, .rows = 1, .read = read};
}

std::vector<PlannedTable> open_tables(const std::vector<std::string>& inputs, const TextOptions& options) {
  if (options.text) return {{.name = "text", .table = table_of_one_row(*options.text)}};
  std::vector<PlannedTable> tables;
  std::map<std::string, fs::path> paths;
  for (const std::string& argument : inputs) {
    for (Input& input : list_tables(argument)) {
      if (paths.try_emplace(input.name, input.path).first->second != input.path) input.name = input.path;
      input.name = escape_invalid_utf8(input.name);
      const bool is_file = is_url(input.path.native()) || (input.path != "-" && fs::is_regular_file(input.path));
      tables.push_back(
          {.name = input.name, .path = is_file ? input.path.string() : "", .table = open_table(input, options)});
    }
  }
  return tables;
}

}  // namespace

std::vector<PlannedTable> plan_tables(const std::vector<std::string>& inputs, const std::string& id_column,
                                      const TextOptions& options) {
  std::vector<PlannedTable> tables;
  try {
    tables = open_tables(inputs, options);
  } catch (const OutOfResources&) {
    throw;
  } catch (const Error& error) {
    throw UsageError("{}", error.what());
  } catch (const fs::filesystem_error& error) {
    throw UsageError("cannot use {}: {}", error.path1().string(), error.code().message());
  }
  for (PlannedTable& planned : tables) {
    if (planned.table.columns.empty() && planned.table.rows == 0) continue;
    choose_columns(planned, id_column, options);
    if (!planned.table.note.empty()) log::line(planned.table.note);
  }
  if (std::erase_if(tables, [](const PlannedTable& planned) { return planned.table.rows == 0; }); tables.empty()) {
    if (inputs != std::vector<std::string>{"-"}) throw UsageError("there are no rows in {}.", fmt::join(inputs, ", "));
    if (!options.prompt || !options.prompt->text) throw UsageError("there are no rows in the standard input.");
    throw UsageError(
        "the prompt needs the column \"{}\", and there are no rows in the standard input. Name a table. {}",
        asked_column(options), kBraceHint);
  }
  return tables;
}

}  // namespace headrace
