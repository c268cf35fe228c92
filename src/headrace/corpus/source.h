#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "headrace/base/media.h"

namespace arrow {
class RecordBatch;
}

namespace headrace {

struct JsonFields;

// What a row holds in its input besides media: nothing, a line of JSON, or a table of that one row.
using InputColumns =
    std::variant<std::monostate, std::shared_ptr<const JsonFields>, std::shared_ptr<arrow::RecordBatch>>;

// What a row of a table gives a decoder, besides Row::text.
struct Prompted {
  std::vector<Media> media;  // images and videos
  std::string hash;          // of the cells that were read
  // If set, the text is the body of an OpenAI chat request, whose paths are relative to this.
  std::optional<std::filesystem::path> body_folder;
};

// One unit of input, before any of its media is decoded.
struct Row {
  std::string id;
  Media media;
  std::optional<std::string> text;       // what a job on text reads; absent for a null cell
  std::optional<std::string> reference;  // the transcript that came with it
  std::optional<std::string> error;      // why the source could not read it; it becomes an error row
  InputColumns columns;                  // for an export, and only if the source was asked for them
  Prompted prompted;
};

// A corpus, row by row, in an order that is the same on every run.
class Source {
 public:
  virtual ~Source() = default;

  virtual std::optional<Row> next() = 0;

  // How many rows there are in all, exactly or nearly, once that is known. Safe from any thread.
  [[nodiscard]] virtual std::optional<int64_t> estimated_rows() const = 0;

  // Files passed over so far because they are not media, such as a README.
  [[nodiscard]] virtual int64_t skipped_files() const = 0;
};

}  // namespace headrace
