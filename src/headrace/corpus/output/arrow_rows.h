#pragma once

// Results for a program with an Arrow of its own, through Arrow's C data interface.

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include "headrace/corpus/record.h"

struct ArrowArray;
struct ArrowSchema;

namespace headrace {

// Batches of rows, none of them empty. Safe from several threads. What is exported may outlive this object.
class ArrowRows {
 public:
  virtual ~ArrowRows() = default;

  [[nodiscard]] virtual int64_t rows() const = 0;
  // Whether or not they are among the rows.
  [[nodiscard]] virtual int64_t error_rows() const = 0;
  [[nodiscard]] virtual size_t batches() const = 0;
  virtual void export_schema(ArrowSchema* out) const = 0;
  virtual void export_batch(size_t index, ArrowArray* out) const = 0;
};

// With the columns that a part would have.
std::shared_ptr<ArrowRows> arrow_rows(std::span<const Record> records, const Schema& schema);

// An output folder as OutputReader gives it. Each batch is read when it is asked for. A folder that is missing or empty
// has no rows and a warning.
std::shared_ptr<ArrowRows> folder_rows(const std::string& location, bool with_errors);

}  // namespace headrace
