#pragma once

// Work that Python stops waiting for after Ctrl-C, and so may still be going on when the interpreter exits.

#include <atomic>
#include <thread>
#include <utility>

namespace headrace::python {

// While one exists, some thread may be using static objects, so the process exits without destroying them.
class Busy {
 public:
  Busy() { ++count; }
  Busy(const Busy& /*other*/) : Busy() {}
  Busy& operator=(const Busy&) = delete;
  ~Busy() { --count; }

  static inline std::atomic<int> count = 0;
};

// `work` owns all that it uses, and no Python object.
template <class Work>
void in_background(Work work) {
  std::thread([busy = Busy(), owned = std::move(work)]() mutable { Work(std::move(owned))(); }).detach();
}

}  // namespace headrace::python
