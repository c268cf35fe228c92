#pragma once

// A job that is loaded in a process of its own, so that its crash or its hunger for memory ends nothing else:
//
//   Trial trial(call.with({{"precision", "int4"}}), {.rows = 64});
//   const TrialRun run = trial.run(RowPlaces{0, 1, 2});
//
// It is idle between runs, so the timings of several can be interleaved. Every row of every run is really computed: no
// result, prefix or picture is reused, not even within a run.

#include <cmath>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "headrace/base/error.h"
#include "headrace/base/system.h"
#include "headrace/cli/jobs.h"
#include "headrace/measure/clients.h"
#include "headrace/measure/process_memory.h"
#include "headrace/measure/row_result.h"

namespace headrace {

class Process;

struct TrialOptions {
  int rows = 256;  // the most to keep
  // If above 0, they are drawn from this many first rows, in a shuffled order that is the same every time.
  int64_t sample_from = 0;

  double load_deadline = HUGE_VAL;  // seconds
  bool quiet = false;               // its warnings and downloads are not shown
  bool reuse = false;               // rows do share prefixes and pictures, as in a job
  bool touch_weights = false;       // loading makes the weights resident, which the first rows otherwise do
  bool warm_media = false;          // local files are read into the page cache before each run's clock starts
  bool trace_memory = false;
};

// What was really used.
struct TrialFacts {
  std::string model;
  std::string revision;
  std::string precision;
  std::string encoder_precision;
  std::string isa;
  int threads = 0;
  int workers = 0;
  int batch = 0;
  bool remote = false;
  double load_seconds = 0;
  std::vector<RowInput> inputs;  // the rows that RowPlaces count; at least one
};

struct TrialRequest {
  std::vector<Client> clients;
  // For this run only. They cannot change the rows, nor how the model was loaded.
  std::vector<FlagValue> flags;
  std::vector<std::string> unset;  // flags of the call to leave out
  double deadline = HUGE_VAL;      // seconds

  [[nodiscard]] JobCall applied_to(JobCall call) const;
};

// Rows and requests are in the order of the request.
struct TrialRun {
  double seconds = 0;  // from the first row's reading and decoding to the last result
  std::vector<double> request_seconds;
  std::vector<RowResult> results;
  MemoryUse memory;  // afterwards
};

// The trial's process is gone, and every later run fails alike.
class TrialFailed : public Error {
 public:
  enum class Cause : uint8_t { wrong_call, error, crash, memory, deadline };

  TrialFailed(Cause why, const std::string& message) : Error("{}", message), cause(why) {}

  Cause cause;
};

std::optional<std::string> flag_value(const JobCall& call, const std::string& name);
// Whether a server takes the engine's place.
bool uses_server(const JobCall& call);

// Throws UsageError for wrong flags, and for an input that cannot be read again, such as a pipe. With `open_input`,
// also for one that is missing or lacks a column.
void check_trial(const JobCall& call, bool open_input = false);

// The constructor and run() throw TrialFailed, or Cancelled once DeferredInterrupt::requested().
class Trial {
 public:
  Trial(const JobCall& call, const TrialOptions& options);
  Trial(const Trial&) = delete;
  Trial& operator=(const Trial&) = delete;
  ~Trial();

  [[nodiscard]] const TrialFacts& facts() const { return facts_; }
  [[nodiscard]] int rows() const { return static_cast<int>(facts_.inputs.size()); }

  TrialRun run(const TrialRequest& request);
  // As a job would run these rows.
  TrialRun run(const RowPlaces& places, double deadline = HUGE_VAL) {
    return run(TrialRequest{.clients = {Client{places}}, .deadline = deadline});
  }

  [[nodiscard]] MemoryUse memory() const;
  [[nodiscard]] uint64_t weight_bytes() const;
  [[nodiscard]] const std::vector<MemorySample>& memory_trace() const { return trace_; }

 private:
  std::string ask(const std::string& line, double deadline);
  [[noreturn]] void fail(TrialFailed::Cause cause, const std::string& message);

  TrialOptions options_;
  bool launches_;
  std::unique_ptr<Process> process_;
  Stopwatch age_;
  std::exception_ptr failure_;
  TrialFacts facts_;
  std::vector<MemorySample> trace_;
};

// The other end: the command that a Trial starts, which is not for people.
inline constexpr const char* kTrialCommand = "internal-trial";
int serve_trial();

}  // namespace headrace
