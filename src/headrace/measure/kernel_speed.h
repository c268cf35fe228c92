#pragma once

#include "headrace/kernels/cpu/isa.h"
#include "headrace/measure/kernel_cases.h"

namespace headrace {

struct KernelTiming {
  Isa isa = Isa::baseline;
  int threads = 1;
  int repeats = 1;
};

// Operations or bytes a second, summed over the threads.
struct KernelSpeed {
  double rate = 0;
  double peak = 0;
};

// What each thread has to read for the caches not to serve it.
size_t kernel_stream_bytes(int threads);

// Every thread runs a copy of its own, as the engine's lanes do. The kernel and its limit take turns, so that both meet
// the same clock speed and the same neighbours, and the medians are given.
KernelSpeed time_kernel(const KernelCase& kernel, const KernelTiming& timing);

}  // namespace headrace
