"""Builds whisper.cpp for this CPU, from the source in pywhispercpp on PyPI, and converts models for it."""

import os
import subprocess
import sys
from pathlib import Path

from common.checkpoint import checkpoint
from common.environment import BENCH, ENVIRONMENT, note, pip, source_of
from common.ggml import mend_amx

FOLDER = ENVIRONMENT / "whisper-cpp"
# Static, since its setup leaves shared libraries where they are not found. Its bindings gain nothing at link time.
OPTIONS = (
    "GGML_NATIVE=ON",
    "BUILD_SHARED_LIBS=OFF",
    "CMAKE_POSITION_INDEPENDENT_CODE=ON",
    "CMAKE_INTERPROCEDURAL_OPTIMIZATION=OFF",
)


def build() -> None:
    receipt = FOLDER / "built"
    if not receipt.exists():
        note("Building whisper.cpp for this CPU, since its wheel has only AVX2. That takes a few minutes.")
        options, cores = " ".join(f"-D{option}" for option in OPTIONS), len(os.sched_getaffinity(0))
        source = source_of("pywhispercpp", FOLDER)
        mend_amx(source / "whisper.cpp")
        pip("install", "--no-deps", source, CMAKE_ARGS=options, CMAKE_BUILD_PARALLEL_LEVEL=str(cores))
        receipt.touch()


def whisper_cpp_model(model: str) -> Path:
    build()
    path = FOLDER / f"{model.replace('/', '--')}-q8_0.bin"
    if not path.exists():
        note(f"Converting {model} for whisper.cpp")
        partial = path.with_suffix(".partial")
        subprocess.run([sys.executable, "-m", "speech.ggml_file", checkpoint(model), partial], cwd=BENCH, check=True)
        partial.rename(path)
    return path
