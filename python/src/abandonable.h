#pragma once

#include <future>
#include <stop_token>

#include "background.h"
#include "gil.h"
#include "headrace/base/background.h"

namespace headrace::python {

// For work that is slow to stop: after Ctrl-C it goes on until it next asks a file system, and its result is dropped.
// See in_background().
template <class Work>
auto run_abandonably(Work work) {
  std::packaged_task<decltype(work())()> task(std::move(work));
  auto result = task.get_future();
  std::stop_source stop;
  in_background([task = std::move(task), token = stop.get_token()]() mutable {
    this_thread_stop() = token;
    task();
  });
  try {
    wait_interruptibly(
        [&](std::chrono::milliseconds time) { return result.wait_for(time) == std::future_status::ready; });
  } catch (const nb::python_error&) {
    stop.request_stop();
    throw;
  }
  return result.get();
}

}  // namespace headrace::python
