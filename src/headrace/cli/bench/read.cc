#include <limits>
#include <memory>
#include <nlohmann/json.hpp>

#include "headrace/base/file_system.h"
#include "headrace/base/log.h"
#include "headrace/base/signals.h"
#include "headrace/base/system.h"
#include "headrace/cli/bench/commands.h"
#include "headrace/measure/stages/chosen_files.h"
#include "headrace/measure/stages/read_speed.h"

namespace headrace {
namespace {

// Between two partial reports, so that thousands of small files do not each rewrite it.
constexpr double kUpdateSeconds = 5;

struct Options {
  int limit = std::numeric_limits<int>::max();
  bool cold = false;
  ReportOptions report;
};

Report report_of(const Options& options, const std::vector<std::string>& inputs, const ChosenFiles& files,
                 const std::vector<FileRead>& reads) {
  Report report = {.title = "Read speed",
                   .clock = "Opening each file and reading it from end to end, one file at a time.",
                   .blocks = describe_reads(reads, options.cold)};
  for (const std::string& input : inputs) report.facts.emplace_back("Input", input);
  report.facts.emplace_back("Files", fmt::format("{} of {}", reads.size(), files.existing));
  report.facts.emplace_back("Page cache", options.cold ? "dropped before each file" : "left as it was");
  if (!files.missing.empty()) report.blocks.emplace_back(ReportNote{files.describe_missing("files"), true});
  return report;
}

int run(const Options& options, const std::vector<std::string>& inputs) {
  const ChosenFiles files = choose_files(inputs, {.every_file = true}, options.limit);
  const Reporter reporter("bench-read", options.report.folder, options.report.json);
  const DeferredInterrupt deferred;
  const Stopwatch clock;
  double next_update = 0;
  std::vector<FileRead> reads;
  bool interrupted = false;
  try {
    for (const Entry& entry : files.entries) {
      log::status(fmt::format("Reading file {} of {}", reads.size() + 1, files.entries.size()));
      reads.push_back(time_read(entry, options.cold));
      if (options.report.folder.empty() || clock.seconds() < next_update) continue;
      reporter.update(report_of(options, inputs, files, reads), read_json(reads));
      next_update = clock.seconds() + kUpdateSeconds;
    }
  } catch (const Cancelled&) {
    interrupted = true;
  } catch (const Unreachable&) {
    log::status("");
    if (!reads.empty()) reporter.finish(report_of(options, inputs, files, reads), read_json(reads), true);
    throw;
  }
  log::status("");
  reporter.finish(report_of(options, inputs, files, reads), read_json(reads), interrupted);
  if (interrupted) return kInterruptedStatus;
  return std::ranges::all_of(reads, &std::string::empty, &FileRead::error) ? kDoneStatus : kErrorRowsStatus;
}

}  // namespace

Command bench_read_command() {
  const auto options = std::make_shared<Options>();
  return {.name = "bench read",
          .summary = "Time the reading of each file from a disk, a mount or a bucket",
          .operands = "INPUT...",
          .max_operands = std::numeric_limits<size_t>::max(),
          .details =
              "INPUT is a file, a folder, a pattern or a shard inventory.\n\n"
              "Example:\n  headrace bench read /mnt/corpus --cold --limit 10\n",
          .groups = {{"Reading",
                      {{"cold", "", "Drop each file from the page cache first", set_switch(options->cold)},
                       {"limit", "N", "Only the first N files (all)", set_number(options->limit, 1)}}},
                     report_flags(options->report)},
          .run = [options](const std::vector<std::string>& operands) { return run(*options, operands); }};
}

}  // namespace headrace
