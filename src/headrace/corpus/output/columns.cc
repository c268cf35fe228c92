#include "headrace/corpus/output/columns.h"

#include <arrow/array/builder_binary.h>
#include <arrow/array/builder_nested.h>
#include <arrow/array/builder_primitive.h>
#include <arrow/record_batch.h>
#include <arrow/table.h>
#include <arrow/table_builder.h>

#include <algorithm>
#include <stdexcept>

#include "headrace/corpus/input/ids.h"
#include "headrace/corpus/output/arrow_support.h"

namespace headrace {
namespace {

std::shared_ptr<arrow::DataType> arrow_type(const Column& column) {
  switch (column.type) {
    case ColumnType::text:
      return arrow::utf8();
    case ColumnType::integer:
      return arrow::int64();
    case ColumnType::real:
      return arrow::float64();
    case ColumnType::text_list:
      return arrow::list(arrow::utf8());
    case ColumnType::real_list:
      return arrow::list(arrow::float64());
    case ColumnType::timed_text_list:
      return arrow::list(
          arrow::struct_({{"start", arrow::float64()}, {"end", arrow::float64()}, {"text", arrow::utf8()}}));
    case ColumnType::structure: {
      arrow::FieldVector fields;
      for (const Column& member : column.members) fields.push_back(arrow::field(member.name, arrow_type(member)));
      return arrow::struct_(fields);
    }
  }
  throw std::logic_error("unknown column type");
}

bool holds(const Value& value, const Column& column) {
  const ColumnType type = column.type;
  if (const auto* members = std::get_if<Members>(&value)) {
    const auto matches = [](const Member& member, const Column& wanted) {
      return member.name == wanted.name && holds(member.value, wanted);
    };
    return type == ColumnType::structure && std::ranges::equal(*members, column.members, matches);
  }
  if (std::holds_alternative<std::string>(value)) return type == ColumnType::text;
  if (std::holds_alternative<int64_t>(value)) return type == ColumnType::integer || type == ColumnType::real;
  if (std::holds_alternative<double>(value)) return type == ColumnType::real;
  if (std::holds_alternative<std::vector<std::string>>(value)) return type == ColumnType::text_list;
  if (std::holds_alternative<std::vector<double>>(value)) return type == ColumnType::real_list;
  if (std::holds_alternative<std::vector<TimedText>>(value)) return type == ColumnType::timed_text_list;
  return true;
}

size_t bytes_of(const auto& /*number*/) { return sizeof(double); }
size_t bytes_of(const std::string& text) { return sizeof(int32_t) + text.size(); }
size_t bytes_of(const TimedText& stretch) { return 2 * sizeof(double) + bytes_of(stretch.text); }
size_t bytes_of(const Member& member);
template <class T>
size_t bytes_of(const std::vector<T>& list) {
  size_t total = sizeof(int32_t);
  for (const T& item : list) total += bytes_of(item);
  return total;
}
// With its own size, since a struct of numbers takes far more memory while it waits than in a part.
size_t bytes_of(const Member& member) {
  return sizeof(Member) + std::visit([](const auto& held) { return bytes_of(held); }, member.value);
}

void add(arrow::ArrayBuilder& column, std::monostate /*null*/) { must(column.AppendNull()); }
void add(arrow::ArrayBuilder& column, double number) {
  must(static_cast<arrow::DoubleBuilder&>(column).Append(number));
}
void add(arrow::ArrayBuilder& column, int64_t number) {
  if (column.type()->id() == arrow::Type::DOUBLE) return add(column, static_cast<double>(number));
  must(static_cast<arrow::Int64Builder&>(column).Append(number));
}
// One byte that is not UTF-8 would make DuckDB refuse the whole part.
void add(arrow::ArrayBuilder& column, const std::string& text) {
  must(static_cast<arrow::StringBuilder&>(column).Append(escape_invalid_utf8(text)));
}
void add(arrow::ArrayBuilder& column, const TimedText& stretch) {
  auto& fields = static_cast<arrow::StructBuilder&>(column);
  must(fields.Append());
  add(*fields.field_builder(0), stretch.start);
  add(*fields.field_builder(1), stretch.end);
  add(*fields.field_builder(2), stretch.text);
}
template <class T>
void add(arrow::ArrayBuilder& column, const std::vector<T>& items) {
  auto& list = static_cast<arrow::ListBuilder&>(column);
  must(list.Append());
  for (const T& item : items) add(*list.value_builder(), item);
}
void add(arrow::ArrayBuilder& column, const Members& members) {
  auto& fields = static_cast<arrow::StructBuilder&>(column);
  must(fields.Append());
  for (int at = 0; at < fields.num_fields(); ++at) {
    std::visit([&](const auto& held) { add(*fields.field_builder(at), held); }, members[at].value);
  }
}

}  // namespace

std::shared_ptr<arrow::Schema> arrow_schema(const Schema& schema) {
  arrow::FieldVector fields{arrow::field("id", arrow::utf8())};
  for (const Column& column : schema) fields.push_back(arrow::field(column.name, arrow_type(column)));
  fields.push_back(arrow::field("flags", arrow::list(arrow::utf8())));
  fields.push_back(arrow::field("prompt_tokens", arrow::int64()));
  fields.push_back(arrow::field("completion_tokens", arrow::int64()));
  fields.push_back(arrow::field("error", arrow::utf8()));
  return arrow::schema(std::move(fields));
}

bool fits(const Record& record, const Schema& schema) {
  return record.error || std::ranges::equal(record.values, schema, holds);
}

size_t stored_bytes(const Record& record) {
  size_t total = bytes_of(record.id) + bytes_of(record.flags) + (record.error ? bytes_of(*record.error) : 0);
  for (const Value& value : record.values) total += std::visit([](const auto& held) { return bytes_of(held); }, value);
  return total;
}

std::shared_ptr<arrow::Table> to_table(std::span<const Record> records, const Schema& schema) {
  const auto builder =
      must(arrow::RecordBatchBuilder::Make(arrow_schema(schema), memory_pool(), static_cast<int64_t>(records.size())));
  for (const Record& record : records) {
    int at = 0;
    const auto next = [&](const auto& value) { add(*builder->GetField(at++), value); };
    next(record.id);
    if (record.error) {
      while (at + 1 < builder->num_fields()) next(std::monostate());
      next(record.error->empty() ? std::string("unknown error") : *record.error);  // saturate takes "" for a success
      continue;
    }
    for (const Value& value : record.values) std::visit(next, value);
    next(record.flags);
    for (const int64_t tokens : {record.prompt_tokens, record.completion_tokens}) {
      tokens < 0 ? next(std::monostate()) : next(tokens);  // a server may not count
    }
    next(std::monostate());
  }
  return must(arrow::Table::FromRecordBatches({must(builder->Flush())}));
}

}  // namespace headrace
