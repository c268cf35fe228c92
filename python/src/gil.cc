#include "gil.h"

#include <unistd.h>

#include <future>

#include "headrace/base/background.h"

namespace headrace::python {
namespace {

constexpr std::chrono::milliseconds kSignalInterval{50};

[[noreturn]] void sleep_for_ever() {
  for (;;) pause();
}

}  // namespace

WithoutGil::~WithoutGil() {
  try {
    PyEval_RestoreThread(state_);
  } catch (...) {  // pthread_exit() unwinds the stack
    sleep_for_ever();
  }
}

WithGil::WithGil() {
  if (Py_IsInitialized() == 0 && PyGILState_Check() == 0) sleep_for_ever();
  try {
    state_ = PyGILState_Ensure();
  } catch (...) {
    sleep_for_ever();
  }
}

void check_signals() {
  if (PyErr_CheckSignals() != 0) nb::raise_python_error();
}

void wait_interruptibly(FunctionRef<bool(std::chrono::milliseconds)> wait) {
  for (;;) {
    {
      const WithoutGil released;
      if (wait(kSignalInterval)) return;
    }
    check_signals();
  }
}

void run_interruptibly(FunctionRef<void(std::stop_token)> work) {
  std::stop_source stop;
  std::future<void> result = std::async(std::launch::async, [&] {
    this_thread_stop() = stop.get_token();
    work(stop.get_token());
  });
  try {
    wait_interruptibly(
        [&](std::chrono::milliseconds time) { return result.wait_for(time) == std::future_status::ready; });
  } catch (const nb::python_error&) {
    const WithoutGil released;
    stop.request_stop();
    result.wait();
    throw;
  }
  result.get();
}

}  // namespace headrace::python
