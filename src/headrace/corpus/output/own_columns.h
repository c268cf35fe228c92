#pragma once

#include <arrow/type_fwd.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "headrace/corpus/record.h"

namespace headrace {

// The successes that wait for a part whose columns are a caller's own, of any Arrow type. Later rows may add columns
// and members of structs, and give a type to what has only been null.
class OwnColumns {
 public:
  // Starts from the columns that are declared, else from those that are stored. Either may be null.
  OwnColumns(const std::shared_ptr<arrow::Schema>& declared, const std::shared_ptr<arrow::Schema>& stored);

  [[nodiscard]] const std::shared_ptr<arrow::Schema>& schema() const { return schema_; }

  void widen(const std::shared_ptr<arrow::Schema>& columns);

  // Returns about how many bytes the row takes.
  size_t add(const std::shared_ptr<arrow::RecordBatch>& batch, int64_t row);

  // The rows that were added, and those of `records` that are errors, with every column that has a type so far.
  std::shared_ptr<arrow::Table> take(std::span<const Record> records);

 private:
  struct Slice {
    std::shared_ptr<arrow::RecordBatch> batch;
    int64_t start = 0;
    int64_t end = 0;
    size_t row_bytes = 0;
  };

  bool declared_;
  std::shared_ptr<arrow::Schema> schema_;
  std::vector<Slice> slices_;
};

}  // namespace headrace
