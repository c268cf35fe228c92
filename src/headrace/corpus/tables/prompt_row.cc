#include "headrace/corpus/tables/prompt_row.h"

#include <algorithm>
#include <array>
#include <set>

#include "headrace/base/ascii.h"
#include "headrace/base/error.h"
#include "headrace/base/url.h"
#include "headrace/corpus/input/ids.h"

namespace headrace {
namespace {

using Cells = std::map<std::string, Cell>;

Scalar scalar_of(const std::optional<std::string>& cell) { return cell ? Scalar(std::string_view(*cell)) : Scalar(); }

// A name's letter case does not change an id, unless it alone tells two columns apart.
void add_cell(Cells& cells, const std::string& column, const Scalar& value) {
  if (!cells.try_emplace(ascii_lower(column), value).second) cells.try_emplace(" " + column, value);
}

std::optional<std::string> value_of(const JsonFields& fields, std::string_view key) {
  const std::vector<size_t> found = columns_named(fields.keys, key);
  return found.empty() ? std::nullopt : fields.values[found[0]];
}

// Whether `url`, `image_url` or `video_url` has a relative path. Within a text, the key's quote would be escaped.
bool names_relative_path(std::string_view body) {
  constexpr std::string_view kKeyEnd = "url\"";
  for (size_t at = body.find(kKeyEnd); at != std::string_view::npos; at = body.find(kKeyEnd, at + 1)) {
    const std::string_view rest = trim(body.substr(at + kKeyEnd.size()));
    if (!rest.starts_with(':')) continue;
    const std::string value = ascii_lower(trim(rest.substr(1)).substr(0, 8));
    const auto starts = [&](const char* start) { return value.starts_with(start); };
    constexpr std::array kAbsolute = {"\"/", "\"\\/", "\"data:", "\"file:", "\"http:", "\"https:"};
    if (value.starts_with('"') && std::ranges::none_of(kAbsolute, starts)) return true;
  }
  return false;
}

// What is wrong with the line is an error under its custom_id, by which its sender will look for it.
PromptRow read_request(const JsonFields& fields, const fs::path& folder) {
  Row row{.text = value_of(fields, "body")};
  const std::optional<std::string> url = value_of(fields, "url");
  row.prompted = {.hash = content_id({{"body", scalar_of(row.text)}, {"url", scalar_of(url)}}), .body_folder = folder};
  if (!row.text) row.error = "the line has no body.";
  if (url && url != "/v1/chat/completions" && url != "/chat/completions") {
    row.error = fmt::format("the url is {:.80}, and only /v1/chat/completions is answered.", *url);
  }
  const bool relative = row.text && names_relative_path(*row.text);
  return {.row = std::move(row), .origin = relative ? folder.string() + '\n' : "", .relative = relative};
}

// Hugging Face writes an image into JSON as {"bytes": null, "path": ...}.
std::optional<std::string> path_in(const JsonFields& fields, size_t at) {
  const std::optional<std::string>& cell = checked_text(fields, at);
  if (!cell || trim(*cell).empty()) return std::nullopt;
  if (fields.is_string[at]) return std::string(trim(*cell));
  if (cell->starts_with('{')) {
    if (auto path = value_of(JsonFieldParser().parse(*cell), "path")) return path;
  }
  throw RowError("its \"{}\" is not the path of a file. Each image needs a column of its own", fields.keys[at]);
}

void add_media(const TableRow& found, const std::string& column, const fs::path& folder,
               std::span<const std::string> media_from, PromptRow& read, Cells& cells) {
  const size_t at = field_named(found.fields, column);
  if (const auto blob = found.blobs.find(column); blob != found.blobs.end() && !blob->second.empty()) {
    add_cell(cells, column, Blob{blob->second});
    read.row.prompted.media.push_back(
        {.bytes = std::make_shared<const std::string>(blob->second), .name = fmt::format("its \"{}\"", column)});
    return;
  }
  add_cell(cells, column, scalar_of(found.fields.values[at]));
  const std::optional<std::string> path = path_in(found.fields, at);
  if (!path) return;
  if (path->find('\0') != std::string::npos) throw RowError("its \"{}\" holds a NUL character", column);
  const fs::path file = locate(folder, *path, media_from);
  read.row.prompted.media.push_back({.bytes = FileRange{.path = file}, .name = *path});
  read.origin += file.lexically_normal().string() + '\n';
  read.relative |= !plain_name(*path).starts_with('/') && !is_url(*path);
}

}  // namespace

PromptRow read_prompt_row(const PlannedTable& planned, const TableRow& found, std::span<const std::string> media_from) {
  const PromptColumns& prompt = *planned.prompt;
  const std::vector<std::string>& columns = planned.table.columns;
  const fs::path folder = fs::path(planned.path).parent_path();
  if (!prompt.text) return read_request(found.fields, folder);

  PromptRow read;
  Cells cells;
  for (const size_t column : prompt.media) add_media(found, columns[column], folder, media_from, read, cells);
  if (!prompt.media.empty() && read.row.prompted.media.empty()) {
    throw RowError("its \"{}\" is null or empty, so there is nothing to show", columns[prompt.media[0]]);
  }

  std::vector<std::string_view> values;
  std::set<size_t> seen;
  for (const size_t column : prompt.gaps) {
    const std::optional<std::string>& cell = checked_text(found.fields, field_named(found.fields, columns[column]));
    if (seen.insert(column).second) add_cell(cells, columns[column], scalar_of(cell));
    values.push_back(cell ? std::string_view(*cell) : std::string_view());
  }
  const bool all_blank = std::ranges::all_of(values, [](std::string_view value) { return trim(value).empty(); });
  if (!all_blank || !prompt.media.empty()) read.row.text = prompt.text->fill(values);
  read.row.prompted.hash = content_id(cells);
  return read;
}

}  // namespace headrace
