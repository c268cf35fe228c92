"""bundle.py MODULE FOLDER: copies the extension module, with the libraries that it takes from .env/ under libs/.

The copies must get along with whatever else the process loads, before or after: pyarrow's own libarrow, which may have
the very same name, and the system's older libstdc++ and OpenSSL.
"""

import os
import re
import struct
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ENVIRONMENT = (Path(__file__).resolve().parents[2] / ".env").resolve()
# PyTorch and others load these for all to see, and the loader looks there first, whatever a library's name.
CONTESTED_VERSIONS = (b"GLIBCXX_", b"CXXABI_", b"GCC_", b"OPENSSL_")

SHT_DYNSYM, SHT_GNU_VERDEF, SHT_GNU_VERNEED = 11, 0x6FFFFFFD, 0x6FFFFFFE
STB_WEAK, STB_GNU_UNIQUE = 2, 10
SYMBOL_BYTES = 24


def run(tool: str, *arguments: object) -> str:
    # The loader must find what the module was linked with.
    variables = {name: value for name, value in os.environ.items() if name not in ("LD_LIBRARY_PATH", "LD_PRELOAD")}
    command = [tool, *map(str, arguments)]
    return subprocess.run(command, env=variables, stdout=subprocess.PIPE, text=True, check=True).stdout


def libraries_of(module: Path) -> dict[str, Path]:
    found = {name: Path(path).resolve() for name, path in re.findall(r"(\S+) => (/.*) \(0x", run("ldd", module))}
    return {name: path for name, path in found.items() if path.is_relative_to(ENVIRONMENT)}


def own_name(library: str) -> str:
    return library.replace(".so", "-headrace.so", 1)


def word(elf: bytearray, at: int) -> int:
    return int.from_bytes(elf[at : at + 4], "little")


def chain(elf: bytearray, at: int, link: int) -> Iterator[int]:
    """The offsets of records that each give the distance to the next at `link`."""
    yield at
    while step := word(elf, at + link):
        at += step
        yield at


def elf_hash(name: bytes) -> int:
    value = 0
    for byte in name:
        value = (value << 4) + byte
        value = (value ^ (value >> 24 & 0xF0)) & 0x0FFFFFFF
    return value


def rename_version(elf: bytearray, name_at: int, hash_at: int) -> None:
    """GCC_3.0 becomes gCC_3.0, which no other library defines."""
    name = bytes(elf[name_at : elf.index(0, name_at)])
    if name.upper().startswith(CONTESTED_VERSIONS):
        name = name[:1].lower() + name[1:]
        elf[name_at] = name[0]
        struct.pack_into("<I", elf, hash_at, elf_hash(name))


def keep_symbols_apart(path: Path) -> None:
    """Does what patchelf has no option for. The offsets are those of the Elf64 structures in <elf.h>."""
    elf = bytearray(path.read_bytes())
    table, entry_bytes, count = struct.unpack_from("<Q10xHH", elf, 0x28)
    sections = [struct.unpack_from("<4xI16xQQI", elf, table + at * entry_bytes) for at in range(count)]
    for kind, start, size, link in sections:
        if kind == SHT_DYNSYM:
            # The loader merges unique symbols of one name across the whole process, private or not.
            for info in range(start + 4, start + size, SYMBOL_BYTES):
                if elf[info] >> 4 == STB_GNU_UNIQUE:
                    elf[info] = STB_WEAK << 4 | elf[info] & 0xF
        elif kind == SHT_GNU_VERDEF:
            for version in chain(elf, start, 16):
                rename_version(elf, sections[link][1] + word(elf, version + word(elf, version + 12)), version + 8)
        elif kind == SHT_GNU_VERNEED:
            for library in chain(elf, start, 12):
                for version in chain(elf, library + word(elf, library + 8), 12):
                    rename_version(elf, sections[link][1] + word(elf, version + 8), version)
    path.write_bytes(elf)


def copy(source: Path, target: Path, search_path: str, bundled: dict[str, Path]) -> None:
    run("strip", "--strip-unneeded", "-o", target, source)
    keep_symbols_apart(target)
    needed = [name for name in run("patchelf", "--print-needed", target).split() if name in bundled]
    renamed = [part for name in needed for part in ("--replace-needed", name, own_name(name))]
    run("patchelf", "--set-soname", target.name, *renamed, target)
    run("patchelf", "--set-rpath", search_path, target)


def main() -> None:
    module, folder = map(Path, sys.argv[1:])
    bundled = libraries_of(module)
    (folder / "libs").mkdir(parents=True, exist_ok=True)
    copy(module, folder / module.name, "$ORIGIN/libs", bundled)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(lambda name: copy(bundled[name], folder / "libs" / own_name(name), "$ORIGIN", bundled), bundled))


if __name__ == "__main__":
    main()
