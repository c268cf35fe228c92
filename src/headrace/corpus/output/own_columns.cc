#include "headrace/corpus/output/own_columns.h"

#include <arrow/array/util.h>
#include <arrow/compute/cast.h>
#include <arrow/record_batch.h>
#include <arrow/table.h>
#include <arrow/util/byte_size.h>

#include <algorithm>
#include <iterator>

#include "headrace/corpus/output/arrow_support.h"
#include "headrace/corpus/output/columns.h"
#include "headrace/corpus/output/part.h"

namespace headrace {
namespace {

// A null type on disk could not be read beside a later part that has values there.
arrow::FieldVector typed_only(const arrow::FieldVector& fields) {
  arrow::FieldVector kept;
  for (const auto& field : fields) {
    const arrow::Type::type kind = field->type()->id();
    if (kind == arrow::Type::STRUCT || kind == arrow::Type::LIST) {
      const arrow::FieldVector inner = typed_only(field->type()->fields());
      if (inner.empty()) continue;
      kept.push_back(field->WithType(kind == arrow::Type::LIST ? arrow::list(inner[0]) : arrow::struct_(inner)));
    } else if (kind != arrow::Type::NA) {
      kept.push_back(field);
    }
  }
  return kept;
}

// Arrow cannot read a null list of a fixed size back from Parquet, so it becomes a list of nulls.
std::shared_ptr<arrow::Array> readable(const std::shared_ptr<arrow::Array>& column) {
  if (column->type_id() != arrow::Type::FIXED_SIZE_LIST || column->null_count() == 0) return column;
  if (!column->type()->field(0)->nullable()) return column;
  const std::shared_ptr<arrow::ArrayData> data = column->data()->Copy();
  data->buffers[0] = nullptr;
  data->null_count = 0;
  return arrow::MakeArray(data);
}

std::shared_ptr<arrow::RecordBatch> conformed(const arrow::RecordBatch& rows,
                                              const std::shared_ptr<arrow::Schema>& schema) {
  arrow::compute::CastOptions options;
  options.allow_float_truncate = true;  // an integer beyond 2^53, in a column that has become one of doubles since
  arrow::ArrayVector columns;
  for (const auto& field : schema->fields()) {
    const auto column = rows.GetColumnByName(field->name());
    if (!column || column->null_count() == column->length()) {
      columns.push_back(must(arrow::MakeArrayOfNull(field->type(), rows.num_rows(), memory_pool())));
    } else if (column->type()->Equals(field->type())) {
      columns.push_back(column);
    } else {
      columns.push_back(must(arrow::compute::Cast(*column, field->type(), options)));
    }
  }
  std::ranges::transform(columns, columns.begin(), readable);
  return arrow::RecordBatch::Make(schema, rows.num_rows(), std::move(columns));
}

}  // namespace

OwnColumns::OwnColumns(const std::shared_ptr<arrow::Schema>& declared, const std::shared_ptr<arrow::Schema>& stored)
    : declared_(declared != nullptr), schema_(declared ? declared : stored) {
  if (!schema_) schema_ = arrow::schema({{"id", arrow::utf8()}, {"error", arrow::utf8()}});
  try {
    if (declared) to_parquet(*must(arrow::Table::MakeEmpty(declared, memory_pool())), true);
  } catch (const Error& error) {
    throw UsageError("Parquet cannot hold the schema: {}", error.what());
  }
}

void OwnColumns::widen(const std::shared_ptr<arrow::Schema>& columns) {
  schema_ = merge_schemas(schema_, columns, "the output");
}

size_t OwnColumns::add(const std::shared_ptr<arrow::RecordBatch>& batch, int64_t row) {
  if (slices_.empty() || slices_.back().batch != batch || slices_.back().end != row) {
    if (!declared_ && (slices_.empty() || !slices_.back().batch->schema()->Equals(batch->schema()))) {
      widen(batch->schema());
    }
    const auto row_bytes = static_cast<size_t>(arrow::util::TotalBufferSize(*batch) / batch->num_rows());
    slices_.push_back({.batch = batch, .start = row, .end = row, .row_bytes = row_bytes});
  }
  ++slices_.back().end;
  return slices_.back().row_bytes;
}

std::shared_ptr<arrow::Table> OwnColumns::take(std::span<const Record> records) {
  auto schema = schema_;
  if (!declared_) {
    arrow::FieldVector fields = typed_only(schema_->fields());
    std::ranges::stable_partition(fields, [](const auto& field) { return field->name() == "id"; });
    std::ranges::stable_partition(fields, [](const auto& field) { return field->name() != "error"; });
    schema = arrow::schema(std::move(fields));
  }
  arrow::RecordBatchVector batches;
  for (const Slice& slice : std::exchange(slices_, {})) {
    batches.push_back(conformed(*slice.batch->Slice(slice.start, slice.end - slice.start), schema));
  }
  std::vector<Record> errors;
  std::ranges::copy_if(records, std::back_inserter(errors), [](const Record& one) { return one.error.has_value(); });
  if (!errors.empty()) batches.push_back(conformed(*must(to_table(errors, {})->CombineChunksToBatch()), schema));
  return must(arrow::Table::FromRecordBatches(schema, batches));
}

}  // namespace headrace
