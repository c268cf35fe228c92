#pragma once

#include <exception>
#include <memory>
#include <vector>

#include "headrace/engine/scheduler.h"
#include "headrace/kernels/device.h"

namespace headrace {

// One thread's batch: it gives the scheduler's plans memory on the device, and runs them.
class Lane {
 public:
  // `memory` is what its pages should stay within.
  Lane(const Network& network, const Device& device, std::unique_ptr<Step> step, int slots,
       uint64_t memory = UINT64_MAX);

  [[nodiscard]] bool empty() const { return taken_ == 0; }
  [[nodiscard]] int size() const { return taken_; }
  [[nodiscard]] bool full() const { return taken_ == std::ssize(slots_); }

  // Starts the session's pass. Its input is encoded now, or with others by the next step. If this throws, the session
  // is the lane's all the same.
  void admit(std::unique_ptr<Session> session);
  // Advances every request by a token. A family's coroutine goes on in here when its pass ends.
  void step();
  void fail_all(const std::exception_ptr& error);

 private:
  struct Slot {
    std::unique_ptr<Session> session;
    Promise<Outcome> outcome;
    Buffer memories;  // kept for the next request
    PageTable input_pages;
    std::vector<std::byte*> input_table;
    int input_tokens = 0;
    int input_positions = 0;

    [[nodiscard]] Context context() const { return {memories.get(), input_table, input_tokens, input_positions}; }
  };

  // Starts the session's next pass, or frees the slot if it has none.
  void go_on(int slot);
  void drop_cancelled();
  void encode_waiting();
  void grow_pages();
  Batch batch_for(const StepPlan& plan);

  const Network& network_;
  Needs needs_;
  const Device& device_;
  std::unique_ptr<Step> step_;
  SchedulerLimits limits_;
  Scheduler scheduler_;
  std::vector<Slot> slots_;
  int taken_ = 0;
  std::vector<int> unencoded_;
  size_t unencoded_rows_ = 0;

  std::vector<Buffer> slabs_;
  std::vector<std::byte*> pages_;  // by number
  std::vector<Buffer> states_;     // likewise

  // Reused from step to step.
  std::vector<std::byte*> tables_;
  std::vector<Encoding> encodings_;
  std::vector<Run> runs_;
  std::vector<ContextRun> contexts_;
  std::vector<TraceRun> traces_;
  std::vector<LogitSummary> answers_;
};

}  // namespace headrace
