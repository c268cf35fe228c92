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
constexpr std::array kOfThisArchitecture = {Isa::baseline, Isa::avx2, Isa::avxvnni, Isa::avx512, Isa::vnni, Isa::amx};

// Linux gives a process the matrix registers only if it asks, since they enlarge the frames of signals.
bool may_use_amx() {
  constexpr int kRequestPermission = 0x1023;  // ARCH_REQ_XCOMP_PERM, which old headers lack
  constexpr int kTileData = 18;
  static const bool allowed = __builtin_cpu_supports("amx-int8") && __builtin_cpu_supports("amx-bf16") &&
                              __builtin_cpu_supports("avx512vbmi") &&
                              syscall(SYS_arch_prctl, kRequestPermission, kTileData) == 0;
  return allowed;
}
#else
constexpr std::array kOfThisArchitecture = {Isa::baseline, Isa::dotprod};
#endif

std::vector<Isa> isas_up_to(Isa cap) {
  std::vector<Isa> isas = {Isa::baseline};
#if defined(__x86_64__)
  const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && __builtin_cpu_supports("bmi2");
  const bool avx512 = avx2 && __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
                      __builtin_cpu_supports("avx512vl");
  const bool vnni = avx512 && __builtin_cpu_supports("avx512vnni");
  if (avx2) isas.push_back(Isa::avx2);
  if (avx2 && __builtin_cpu_supports("avxvnni")) isas.push_back(Isa::avxvnni);
  if (avx512) isas.push_back(Isa::avx512);
  if (vnni) isas.push_back(Isa::vnni);
  if (vnni && cap >= Isa::amx && may_use_amx()) isas.push_back(Isa::amx);
#elif defined(__aarch64__)
  if ((getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0) isas.push_back(Isa::dotprod);
#endif
  std::erase_if(isas, [&](Isa isa) { return isa > cap; });
  return isas;
}

}  // namespace

std::string_view name_of(Isa isa) { return kNames[static_cast<size_t>(isa)]; }

std::vector<Isa> supported_isas() { return isas_up_to(Isa::amx); }

Isa chosen_isa() {
  const auto cap = environment("HEADRACE_ISA");
  if (!cap) return supported_isas().back();
  std::vector<std::string_view> names;
  for (const Isa isa : kOfThisArchitecture) {
    if (name_of(isa) == *cap) return isas_up_to(isa).back();
    names.push_back(name_of(isa));
  }
  throw UsageError("HEADRACE_ISA is \"{}\". Use one of: {}.", *cap, fmt::join(names, ", "));
}

}  // namespace headrace
