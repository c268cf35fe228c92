#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "headrace/base/input_file.h"
#include "headrace/corpus/input/listing.h"
#include "headrace/measure/report.h"

namespace headrace {

struct FileRead {
  std::string path;
  Disk disk = Disk::local;
  uint64_t bytes = 0;
  double seconds = 0;
  double first_byte_seconds = 0;
  std::optional<double> cached_share;  // that the page cache served, if that is known
  std::string error;
};

// Reads the file from end to end, if `cold` after dropping it from the page cache. A fault of the file is recorded.
// Throws Cancelled once DeferredInterrupt::requested().
FileRead time_read(const Entry& entry, bool cold);

ReportJson read_json(const std::vector<FileRead>& reads);
std::vector<ReportBlock> describe_reads(const std::vector<FileRead>& reads, bool cold);

}  // namespace headrace
