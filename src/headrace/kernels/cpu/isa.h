#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace headrace {

// From slowest to fastest.
enum class Isa : uint8_t {
  baseline,  // what every CPU of the architecture has
  dotprod,   // Arm's NEON with the dot product
  avx2,
  avxvnni,  // AVX2 with the 256-bit dot product
  avx512,
  vnni,  // AVX-512 with the dot product
  amx,   // and with matrix registers
};

std::string_view name_of(Isa isa);

// What this CPU can run, from slowest to fastest.
std::vector<Isa> supported_isas();

// The fastest, within the cap that HEADRACE_ISA may set.
Isa chosen_isa();

}  // namespace headrace
