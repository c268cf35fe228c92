#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "headrace/corpus/input/listing.h"
#include "headrace/corpus/input/open_source.h"
#include "headrace/corpus/input/row_reader.h"

// Parquet files: tables of media, as Hugging Face keeps them, and inventories of tar shards.
namespace headrace {

// A file that cannot be read counts as one row, its error row. Throws UsageError if a table of media lacks a column
// that the options name.
Survey survey_table(const Entry& entry, const SourceOptions& options);

std::unique_ptr<RowReader> read_table(const Entry& entry, const SourceOptions& options);

// The tar in each folder of the `shard_dir` column, once each, whether or not it is there. Nothing if the file is not
// an inventory.
std::optional<std::vector<Entry>> read_inventory(const Entry& entry, const SourceOptions& options);

}  // namespace headrace
