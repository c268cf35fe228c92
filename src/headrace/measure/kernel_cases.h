#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "headrace/kernels/device.h"

namespace headrace {

// What a kernel cannot outrun.
enum class KernelLimit : uint8_t { fp32, int8, memory };

// Runs once, and returns how many operations it did, or if it is limited by memory how many bytes it read.
using KernelRun = std::function<double(Step&)>;

struct KernelCase {
  std::string name;
  std::string shape;
  KernelLimit limit = KernelLimit::fp32;
  std::function<KernelRun(const Device&)> prepare;  // makes one thread's own data
};

// The operations in which jobs spend their time, at real models' shapes. One that is limited by memory goes through
// about `stream_bytes` of it.
std::vector<KernelCase> kernel_cases(size_t stream_bytes);

}  // namespace headrace
