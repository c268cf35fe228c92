#pragma once

// The limits of one core, for comparing kernels with.

#include <cstddef>
#include <span>

#include "headrace/kernels/cpu/isa.h"
#include "headrace/kernels/precision.h"

namespace headrace {

// Runs the instructions of that precision's products on registers alone, briefly. Returns how many multiplications
// and additions that came to.
double run_peak_arithmetic(Isa isa, Precision precision);

// Brings every cache line in, and does nothing else.
void run_peak_reading(Isa isa, std::span<const std::byte> memory);

}  // namespace headrace
