"""What the builds of llama.cpp and whisper.cpp share."""

from pathlib import Path

LOAD = "    _tile_loadconfig(&tc);"
BARRIER = '    __asm__ volatile("" : : "r"(&tc) : "memory");\n'


def mend_amx(source: Path) -> None:
    """GCC 12 takes AMX's configuration for 8 bytes and drops the stores to the rest, so ggml would crash."""
    path = source / "ggml/src/ggml-cpu/amx/mmq.cpp"
    if path.exists() and BARRIER not in (text := path.read_text()):
        path.write_text(text.replace(LOAD, BARRIER + LOAD))
