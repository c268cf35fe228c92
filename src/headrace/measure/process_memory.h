#pragma once

// The kernel's account of a process's memory.

#include <cstdint>

namespace headrace {

struct MemoryUse {
  uint64_t resident = 0;
  uint64_t mapped = 0;  // the part of that which files back, and which processes share: weights and libraries
  uint64_t peak = 0;    // since the process began
};

struct MemorySample {
  double seconds = 0;  // since the process began
  MemoryUse use;
};

// All zero once the process has ended.
MemoryUse memory_of(int process);

// The packed weights that the process has mapped, whether or not they are resident.
uint64_t mapped_weight_bytes(int process);

// Makes this process's mapped weights resident, as using them would.
void touch_weights();

}  // namespace headrace
