#include "headrace/corpus/output/arrow_rows.h"

#include <arrow/c/bridge.h>
#include <arrow/record_batch.h>
#include <arrow/table.h>

#include <algorithm>

#include "headrace/base/log.h"
#include "headrace/corpus/output/arrow_support.h"
#include "headrace/corpus/output/columns.h"
#include "headrace/corpus/output/reader.h"

namespace headrace {
namespace {

// Far below the 2 GB that a column of text can hold.
constexpr size_t kBatchBytes = 64 << 20;

class MemoryRows final : public ArrowRows {
 public:
  MemoryRows(std::span<const Record> records, const Schema& schema)
      : schema_(arrow_schema(schema)),
        rows_(std::ssize(records)),
        error_rows_(std::ranges::count_if(records, [](const Record& record) { return record.error.has_value(); })) {
    while (!records.empty()) {
      size_t count = 0;
      for (size_t bytes = 0; count < records.size() && bytes < kBatchBytes;) bytes += stored_bytes(records[count++]);
      batches_.push_back(must(to_table(records.first(count), schema)->CombineChunksToBatch(memory_pool())));
      records = records.subspan(count);
    }
  }

  [[nodiscard]] int64_t rows() const override { return rows_; }
  [[nodiscard]] int64_t error_rows() const override { return error_rows_; }
  [[nodiscard]] size_t batches() const override { return batches_.size(); }
  void export_schema(ArrowSchema* out) const override { must(arrow::ExportSchema(*schema_, out)); }
  void export_batch(size_t index, ArrowArray* out) const override {
    must(arrow::ExportRecordBatch(*batches_.at(index), out));
  }

 private:
  std::shared_ptr<arrow::Schema> schema_;
  int64_t rows_;
  int64_t error_rows_;
  arrow::RecordBatchVector batches_;
};

class FolderRows final : public ArrowRows {
 public:
  FolderRows(std::unique_ptr<Store> store, bool with_errors)
      : store_(std::move(store)), reader_(*store_, with_errors), rows_(reader_.rows()) {
    for (size_t part = 0; part < reader_.parts(); ++part) {
      if (reader_.rows_of(part) > 0) parts_.push_back(part);
    }
  }

  [[nodiscard]] int64_t rows() const override { return rows_; }
  [[nodiscard]] int64_t error_rows() const override { return reader_.error_rows(); }
  [[nodiscard]] size_t batches() const override { return parts_.size(); }
  void export_schema(ArrowSchema* out) const override { must(arrow::ExportSchema(*reader_.schema(), out)); }
  void export_batch(size_t index, ArrowArray* out) const override {
    if (index == 0) reader_.expect_parts();
    must(arrow::ExportRecordBatch(*reader_.read_part(parts_.at(index), reader_.schema()), out));
  }

 private:
  std::unique_ptr<Store> store_;
  OutputReader reader_;
  int64_t rows_;
  std::vector<size_t> parts_;
};

}  // namespace

std::shared_ptr<ArrowRows> arrow_rows(std::span<const Record> records, const Schema& schema) {
  return std::make_shared<MemoryRows>(records, schema);
}

std::shared_ptr<ArrowRows> folder_rows(const std::string& location, bool with_errors) {
  std::unique_ptr<Store> store = open_store(location);
  if (!store->list(".").empty()) return std::make_shared<FolderRows>(std::move(store), with_errors);
  log::warn("{} is missing or empty, so it has no rows.", location);
  return arrow_rows({}, {});
}

}  // namespace headrace
