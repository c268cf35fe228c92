"""The CPU, and how much of it the engines may use."""

import ctypes
import os
import platform
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

# CTranslate2 has its own kernels, and leaves matrix products to oneDNN or MKL. All three need the cap.
# OpenVINO has a variable too, and fails unless that agrees with oneDNN's.
ISA_VARIABLES = ("HEADRACE_ISA", "CT2_FORCE_CPU_ISA", "ONEDNN_MAX_CPU_ISA", "OV_CPU_MAX_ISA", "MKL_ENABLE_INSTRUCTIONS")
ISA_CAPS = {
    "baseline": ("baseline", "GENERIC", "SSE41", "SSE41", "SSE4_2"),
    "avx2": ("avx2", "AVX2", "AVX2", "AVX2", "AVX2"),
    "avxvnni": ("avxvnni", "AVX2", "AVX2_VNNI", "AVX2_VNNI", "AVX2_E1"),
    "avx512": ("avx512", "", "AVX512_CORE", "AVX512_CORE", "AVX512"),
    "vnni": ("vnni", "", "AVX512_CORE_VNNI", "AVX512_CORE_VNNI", "AVX512_E1"),
    "amx": ("amx", "", "", "", ""),
}
# What /proc/cpuinfo calls each.
ISA_FLAGS = {
    "baseline": "sse2",
    "avx2": "avx2",
    "avxvnni": "avx_vnni",
    "avx512": "avx512bw",
    "vnni": "avx512_vnni",
    "amx": "amx_int8",
}


def cpu_field(name: str) -> str:
    found = re.search(rf"^{name}\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return found[1] if found else "unknown"


def cpu_name() -> str:
    return f"{cpu_field('model name')} (family {cpu_field('cpu family')}, model {cpu_field('model')})"


def cpu_isas() -> list[str]:
    """Lowest first."""
    return [isa for isa, flag in ISA_FLAGS.items() if flag in cpu_field("flags").split()]


def may_use_avx512(cap: str | None) -> bool:
    return "avx512" in cpu_isas() and cap in {None, "avx512", "vnni", "amx"}


def asked_for_amx() -> bool:
    """Linux ends a process that uses AMX without asking first, so one that has not asked has not used it."""
    if platform.machine() != "x86_64":
        return False
    arch_prctl, get_permitted, tile_data = 158, 0x1022, 1 << 18
    permitted = ctypes.c_uint64()
    ctypes.CDLL(None).syscall(arch_prctl, get_permitted, ctypes.byref(permitted))
    return bool(permitted.value & tile_data)


def confine(cores: int, isa: str | None) -> None:
    """Applies to this process and to every one that it starts from now on."""
    # Without this, threads that decode audio or serve HTTP would borrow other cores.
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:cores])
    if isa:
        os.environ.update({name: value for name, value in zip(ISA_VARIABLES, ISA_CAPS[isa], strict=True) if value})


@contextmanager
def confined(cores: int, isa: str | None = None) -> Iterator[None]:
    affinity, variables = os.sched_getaffinity(0), dict(os.environ)
    confine(cores, isa)
    try:
        yield
    finally:
        os.sched_setaffinity(0, affinity)
        os.environ.clear()
        os.environ.update(variables)
