#pragma once

#include <cstddef>
#include <vector>

#include "headrace/measure/report.h"
#include "headrace/measure/stages/chosen_files.h"
#include "headrace/measure/stages/decode_speed.h"

namespace headrace {

// The timings of one count of workers. There is at least one.
struct WorkerRuns {
  int workers = 0;
  std::vector<DecodeRun> runs;

  [[nodiscard]] double seconds() const;  // their median
};

// The fewest workers that no other count beats by more than a tenth.
int enough_workers(const std::vector<WorkerRuns>& counts);

ReportJson decode_json(const std::vector<WorkerRuns>& counts, const ChosenFiles& shards);
std::vector<ReportBlock> describe_decoding(const std::vector<WorkerRuns>& counts, const ChosenFiles& shards, int cores);

}  // namespace headrace
