#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "headrace/corpus/input/ids.h"

namespace arrow {
class RecordBatch;
}

namespace headrace {

// Streams some columns of a Parquet file, a few rows at a time. Failures are RowErrors that give the reason alone.
class ParquetRows {
 public:
  enum class Shape : uint8_t {
    text,
    bytes,
    media,  // Hugging Face's struct of `bytes` and `path`
    other,
  };

  // It may be a URL, whose bucket's failures are no RowErrors.
  explicit ParquetRows(const std::filesystem::path& path, std::optional<uint64_t> size = {});
  ~ParquetRows();

  [[nodiscard]] int64_t size() const;
  [[nodiscard]] const std::vector<std::string>& columns() const;
  [[nodiscard]] Shape shape(size_t column) const;

  // Only these columns are read from the disk. Called once, before next().
  void select(std::span<const size_t> columns);
  bool next();

  // Of the current row, and valid until next(). Lists and structs are spelled as JSON, and other values as text.
  Cell cell(size_t column);

  // The current row's selected columns as a table, but for the bytes of audio if `audio` names its column.
  std::shared_ptr<arrow::RecordBatch> row(std::optional<size_t> audio = {});

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace headrace
