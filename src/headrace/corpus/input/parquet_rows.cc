#include "headrace/corpus/input/parquet_rows.h"

#include <arrow/array.h>
#include <arrow/compute/cast.h>
#include <arrow/record_batch.h>
#include <arrow/scalar.h>
#include <arrow/type_traits.h>
#include <arrow/util/io_util.h>
#include <parquet/arrow/reader.h>
#include <parquet/arrow/schema.h>
#include <parquet/exception.h>
#include <parquet/file_reader.h>

#include <cerrno>
#include <deque>
#include <set>

#include "headrace/base/error.h"
#include "headrace/base/resources.h"
#include "headrace/base/url.h"
#include "headrace/corpus/buckets/arrow_file.h"
#include "headrace/corpus/output/cell.h"

namespace headrace {
namespace {

// A row may hold an hour of audio.
constexpr int64_t kBatchRows = 8;
constexpr int64_t kBufferBytes = 1 << 20;

ParquetRows::Shape shape_of(const arrow::DataType& type) {
  using Shape = ParquetRows::Shape;
  switch (type.id()) {
    case arrow::Type::DICTIONARY:
      return shape_of(*static_cast<const arrow::DictionaryType&>(type).value_type());
    case arrow::Type::STRING:
    case arrow::Type::LARGE_STRING:
    case arrow::Type::STRING_VIEW:
      return Shape::text;
    case arrow::Type::BINARY:
    case arrow::Type::LARGE_BINARY:
    case arrow::Type::BINARY_VIEW:
    case arrow::Type::FIXED_SIZE_BINARY:
      return Shape::bytes;
    case arrow::Type::STRUCT:
      return static_cast<const arrow::StructType&>(type).GetFieldIndex("bytes") >= 0 ? Shape::media : Shape::other;
    default:
      return Shape::other;
  }
}

std::string_view bytes_at(const arrow::Array& values, int64_t at) {
  if (const auto* small = dynamic_cast<const arrow::BinaryArray*>(&values)) return small->GetView(at);
  if (const auto* large = dynamic_cast<const arrow::LargeBinaryArray*>(&values)) return large->GetView(at);
  if (const auto* viewed = dynamic_cast<const arrow::BinaryViewArray*>(&values)) return viewed->GetView(at);
  return dynamic_cast<const arrow::FixedSizeBinaryArray&>(values).GetView(at);
}

void add_leaves(const parquet::arrow::SchemaField& field, std::vector<int>& leaves) {
  if (field.is_leaf()) leaves.push_back(field.column_index);
  for (const parquet::arrow::SchemaField& child : field.children) add_leaves(child, leaves);
}

}  // namespace

struct ParquetRows::State {
  void check(const arrow::Status& status) const {
    if (status.ok()) return;
    const int reason = status.IsOutOfMemory() ? ENOMEM : arrow::internal::ErrnoFromStatus(status);
    check_resources({reason, std::generic_category()}, path);
    throw RowError("{}", status.message());
  }

  template <class T>
  [[nodiscard]] T unwrap(arrow::Result<T> result) const {
    check(result.status());
    return std::move(result).ValueUnsafe();
  }

  [[nodiscard]] std::shared_ptr<arrow::Array> values_of(size_t column) const {
    return batch->column(static_cast<int>(std::distance(selected.begin(), selected.find(column))));
  }

  // Not through Arrow's scalars, which would copy each recording.
  Scalar view(const arrow::Array& values, int64_t at) {
    if (values.IsNull(at)) return {};
    if (const auto* coded = dynamic_cast<const arrow::DictionaryArray*>(&values)) {
      return view(*coded->dictionary(), coded->GetValueIndex(at));
    }
    const Shape shape = shape_of(*values.type());
    if (shape == Shape::bytes) return Blob{bytes_at(values, at)};
    if (shape == Shape::text) return bytes_at(values, at);
    if (arrow::is_nested(values.type_id())) return spelled.emplace_back(dump(headrace::cell(values, at)));
    return spelled.emplace_back(unwrap(values.GetScalar(at))->ToString());
  }

  std::filesystem::path path;
  std::unique_ptr<parquet::arrow::FileReader> file;
  std::shared_ptr<arrow::Schema> schema;
  std::vector<std::string> columns;
  std::set<size_t> selected;
  std::unique_ptr<arrow::RecordBatchReader> batches;
  std::shared_ptr<arrow::RecordBatch> batch;
  int64_t row = 0;
  std::deque<std::string> spelled;
};

ParquetRows::ParquetRows(const std::filesystem::path& path, std::optional<uint64_t> size)
    : state_(std::make_unique<State>()) {
  // By default Arrow reads whole row groups ahead, which may be the whole file.
  parquet::ReaderProperties reading;
  reading.enable_buffered_stream();
  reading.set_buffer_size(kBufferBytes);
  parquet::ArrowReaderProperties batching;
  batching.set_pre_buffer(false);
  batching.set_batch_size(kBatchRows);

  parquet::arrow::FileReaderBuilder builder;
  state_->path = path;
  if (is_url(path.native())) {
    try {
      state_->check(builder.Open(arrow_file(std::make_unique<InputFile>(path, size)), reading));
    } catch (const MissingFile&) {
      throw RowError("it is not a file");
    }
  } else {
    if (std::error_code ignored; !std::filesystem::is_regular_file(path, ignored)) throw RowError("it is not a file");
    state_->check(builder.OpenFile(path.string(), false, reading));
  }
  state_->file = state_->unwrap(builder.properties(batching)->Build());
  state_->check(state_->file->GetSchema(&state_->schema));
  state_->columns = state_->schema->field_names();
}

ParquetRows::~ParquetRows() = default;

int64_t ParquetRows::size() const { return state_->file->parquet_reader()->metadata()->num_rows(); }

const std::vector<std::string>& ParquetRows::columns() const { return state_->columns; }

ParquetRows::Shape ParquetRows::shape(size_t column) const {
  return shape_of(*state_->schema->field(static_cast<int>(column))->type());
}

void ParquetRows::select(std::span<const size_t> columns) {
  state_->selected.insert(columns.begin(), columns.end());
  std::vector<int> leaves;
  for (const size_t column : state_->selected) add_leaves(state_->file->manifest().schema_fields[column], leaves);
  std::vector<int> groups(state_->file->num_row_groups());
  for (size_t i = 0; i < groups.size(); ++i) groups[i] = static_cast<int>(i);
  state_->batches = state_->unwrap(state_->file->GetRecordBatchReader(groups, leaves));
}

bool ParquetRows::next() {
  State& state = *state_;
  state.spelled.clear();
  ++state.row;
  while (!state.batch || state.row >= state.batch->num_rows()) {
    try {
      state.batch = state.unwrap(state.batches->Next());
    } catch (const parquet::ParquetException& error) {
      throw RowError("{}", error.what());
    }
    state.row = 0;
    if (!state.batch) return false;
    state.check(state.batch->Validate());
  }
  return true;
}

Cell ParquetRows::cell(size_t column) {
  State& state = *state_;
  const auto values = state.values_of(column);
  if (shape(column) != Shape::media || values->IsNull(state.row)) return state.view(*values, state.row);
  const auto& audio = static_cast<const arrow::StructArray&>(*values);
  std::map<std::string, Scalar> fields;
  for (const char* name : {"bytes", "path"}) {
    if (const auto field = audio.GetFieldByName(name)) fields[name] = state.view(*field, state.row);
  }
  return fields;
}

std::shared_ptr<arrow::RecordBatch> ParquetRows::row(std::optional<size_t> audio) {
  const State& state = *state_;
  arrow::FieldVector fields;
  arrow::ArrayVector cells;
  for (const size_t column : state.selected) {
    std::string name = state.columns[column];
    std::shared_ptr<arrow::Array> cell = state.values_of(column)->Slice(state.row, 1);
    if (column == audio && shape(column) == Shape::bytes) continue;
    if (audio && shape(column) == Shape::media) {
      const auto& media = static_cast<const arrow::StructArray&>(*cell);
      const int path = media.struct_type()->GetFieldIndex("path");
      if (path < 0) continue;
      name += ".path";
      cell = state.unwrap(media.GetFlattenedField(path));
    }
    if (const auto* coded = dynamic_cast<const arrow::DictionaryArray*>(cell.get())) {
      cell = state.unwrap(arrow::compute::Cast(*coded, coded->dictionary()->type()));
    }
    fields.push_back(arrow::field(std::move(name), cell->type()));
    cells.push_back(std::move(cell));
  }
  return arrow::RecordBatch::Make(arrow::schema(std::move(fields)), 1, std::move(cells));
}

}  // namespace headrace
