#include "headrace/kernels/cpu/isa.h"

#include <fmt/ranges.h>
#include <sys/auxv.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "headrace/base/error.h"
#include "headrace/base/system.h"

namespace headrace {
namespace {

constexpr std::array<std::string_view, 7> kNames = {"baseline", "dotprod", "avx2", "avxvnni", "avx512", "vnni", "amx"};

#if defined(__x86_64__)
// Linux gives a process the matrix registers only if it asks, since they enlarge the frames of signals.
bool may_use_amx() {
  constexpr int kRequestPermission = 0x1023;  // ARCH_REQ_XCOMP_PERM, which old headers lack
  constexpr int kTileData = 18;
  static const bool allowed = __builtin_cpu_supports("amx-int8") && __builtin_cpu_supports("amx-bf16") &&
                              __builtin_cpu_supports("avx512vbmi") &&
                              syscall(SYS_arch_prctl, kRequestPermission, kTileData) == 0;
  return allowed;
}
#endif

}  // namespace

std::string_view name_of(Isa isa) { return kNames[static_cast<size_t>(isa)]; }

std::vector<Isa> supported_isas() {
  std::vector<Isa> isas = {Isa::baseline};
#if defined(__x86_64__)
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") || !__builtin_cpu_supports("bmi2")) return isas;
  isas.push_back(Isa::avx2);
  if (__builtin_cpu_supports("avxvnni")) isas.push_back(Isa::avxvnni);
  if (!__builtin_cpu_supports("avx512bw") || !__builtin_cpu_supports("avx512dq") ||
      !__builtin_cpu_supports("avx512vl")) {
    return isas;
  }
  isas.push_back(Isa::avx512);
  if (!__builtin_cpu_supports("avx512vnni")) return isas;
  isas.push_back(Isa::vnni);
  if (may_use_amx()) isas.push_back(Isa::amx);
#elif defined(__aarch64__)
  if ((getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0) isas.push_back(Isa::dotprod);
#endif
  return isas;
}

Isa chosen_isa() {
  std::vector<Isa> isas = supported_isas();
  if (const auto cap = environment("HEADRACE_ISA")) {
    const auto* const name = std::ranges::find(kNames, *cap);
    if (name == kNames.end())
      throw UsageError("HEADRACE_ISA is \"{}\". Use one of: {}.", *cap, fmt::join(kNames, ", "));
    std::erase_if(isas, [&](Isa isa) { return isa > static_cast<Isa>(name - kNames.begin()); });
  }
  return isas.back();
}

}  // namespace headrace
