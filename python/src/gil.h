#pragma once

//   run_interruptibly([&](std::stop_token stop) { result = slow_work(stop); });

#include <chrono>
#include <stop_token>

#include "bindings.h"
#include "headrace/base/function_ref.h"

namespace headrace::python {

// Python ends a thread that asks for the GIL while the interpreter shuts down, which would abort the process from
// inside a destructor. With these two, unlike nanobind's, such a thread sleeps until the process is gone.
class WithoutGil {
 public:
  WithoutGil() : state_(PyEval_SaveThread()) {}
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;
  ~WithoutGil();

 private:
  PyThreadState* state_;
};

// For any thread, whether or not it has the GIL already.
class WithGil {
 public:
  WithGil();
  WithGil(const WithGil&) = delete;
  WithGil& operator=(const WithGil&) = delete;
  ~WithGil() { PyGILState_Release(state_); }

 private:
  PyGILState_STATE state_{};
};

// The rest are called with the GIL.

// Runs Python's signal handlers, and throws what they raise: KeyboardInterrupt after Ctrl-C.
void check_signals();

// Calls `wait` without the GIL until it returns true, and check_signals() in between. It may block for the time given.
void wait_interruptibly(FunctionRef<bool(std::chrono::milliseconds)> wait);

// Runs `work` in a thread of its own, and throws what it throws. After Ctrl-C it is asked to stop, and once it has,
// KeyboardInterrupt is thrown instead.
void run_interruptibly(FunctionRef<void(std::stop_token)> work);

}  // namespace headrace::python
