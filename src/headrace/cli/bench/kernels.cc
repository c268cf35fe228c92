#include <memory>
#include <nlohmann/json.hpp>

#include "headrace/base/log.h"
#include "headrace/base/signals.h"
#include "headrace/base/system.h"
#include "headrace/cli/bench/commands.h"
#include "headrace/measure/kernel_speed.h"
#include "headrace/measure/report.h"

namespace headrace {
namespace {

struct Options {
  int threads = 0;
  int repeats = 5;
  std::string only;
  ReportOptions report;
};

std::vector<KernelCase> chosen_cases(const std::string& only, int threads) {
  std::vector<KernelCase> cases = kernel_cases(kernel_stream_bytes(threads));
  std::erase_if(cases, [&](const KernelCase& kernel) {
    return ascii_lower(kernel.name).find(ascii_lower(only)) == std::string::npos;
  });
  if (cases.empty()) throw UsageError("no kernel has \"{}\" in its name. Try linear, attention or int8.", only);
  return cases;
}

int run(const Options& options) {
  const KernelTiming timing = {chosen_isa(), options.threads > 0 ? options.threads : usable_cores(), options.repeats};
  const std::vector<KernelCase> cases = chosen_cases(options.only, timing.threads);
  const Reporter reporter("bench-kernels", options.report.folder, options.report.json);
  if (timing.threads > usable_cores()) log::warn("{} threads share {} cores.", timing.threads, usable_cores());

  Report report = {.title = "Kernels against this machine's peak",
                   .clock = "Each operation whole, with its norm, quantising and activation, on every thread at once.",
                   .facts = {{"Threads", fmt::to_string(timing.threads)}, {"Repeats", fmt::to_string(timing.repeats)}}};
  ReportTable table = {.title = "Kernels", .columns = {"kernel", "shape", "rate", "peak", "unit", "of peak"}};
  ReportBars bars = {.title = "Share of the measured peak", .unit = "%"};
  ReportJson results = ReportJson::array();
  const DeferredInterrupt deferred;
  for (const KernelCase& kernel : cases) {
    if (DeferredInterrupt::requested()) break;
    log::status(fmt::format("Timing {}", kernel.name));
    const auto [rate, peak] = time_kernel(kernel, timing);
    const char* unit = std::array{"GFLOPS", "GOPS", "GB/s"}[static_cast<size_t>(kernel.limit)];
    results.push_back({{"kernel", kernel.name},
                       {"shape", kernel.shape},
                       {"isa", name_of(timing.isa)},
                       {"threads", timing.threads},
                       {"unit", unit},
                       {"rate", rate / 1e9},
                       {"peak", peak / 1e9},
                       {"share_of_peak", rate / peak}});
    table.rows.push_back({kernel.name, kernel.shape, fmt::format("{:.1f}", rate / 1e9),
                          fmt::format("{:.1f}", peak / 1e9), unit, fmt::format("{:.0f}%", 100 * rate / peak)});
    bars.bars.emplace_back(fmt::format("{}, {}", kernel.name, kernel.shape), 100 * rate / peak);
    report.blocks = {table, bars};
    reporter.update(report, results);
  }
  log::status("");
  const bool interrupted = results.size() < cases.size();
  reporter.finish(report, results, interrupted);
  return interrupted ? kInterruptedStatus : kDoneStatus;
}

}  // namespace

Command bench_kernels_command() {
  constexpr int kMost = 1024;
  const auto options = std::make_shared<Options>();
  return {
      .name = "bench kernels",
      .summary = "Time each hot kernel against this machine's measured peak",
      .min_operands = 0,
      .max_operands = 0,
      .details =
          "HEADRACE_ISA caps the instruction set.\n\nExample:\n  headrace bench kernels --only attention --threads 1\n",
      .groups = {{"Kernels",
                  {{"only", "WORD", "Only the kernels with this in their names", set_name(options->only)},
                   {"threads", "N", "Threads, each with a copy of the work (every usable core)",
                    set_number(options->threads, 1, kMost)},
                   {"repeats", "N", "Timings to take the median of (5)", set_number(options->repeats, 1, kMost)}}},
                 report_flags(options->report)},
      .run = [options](const std::vector<std::string>&) { return run(*options); }};
}

}  // namespace headrace
