#pragma once

#include <memory>

#include "headrace/base/input_file.h"

namespace arrow::io {
class RandomAccessFile;
}

namespace headrace {

// For Parquet's reader. Only MissingFile becomes a Status. Other failures are thrown through the reader, which would
// report them as it does damage to the file.
std::shared_ptr<arrow::io::RandomAccessFile> arrow_file(std::unique_ptr<InputFile> file);

}  // namespace headrace
