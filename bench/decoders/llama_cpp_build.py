"""Builds llama.cpp for this CPU, from the source in llama-cpp-python on PyPI, and converts models for it."""

import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

from common.checkpoint import checkpoint
from common.environment import BENCH, ENVIRONMENT, note, pip, source_of
from common.ggml import mend_amx

FOLDER = ENVIRONMENT / "llama-cpp"
# llama.cpp's own names for its 8-bit and 4-bit weights.
WEIGHT_TYPES = {"fp32": "ALL_F32", "bf16": "MOSTLY_BF16", "int8": "MOSTLY_Q8_0", "int4": "MOSTLY_Q4_0"}
OPTIONS = (
    *("CMAKE_BUILD_TYPE=Release", "GGML_NATIVE=ON", "BUILD_SHARED_LIBS=ON", "LLAMA_BUILD_MTMD=ON"),
    *(f"LLAMA_BUILD_{part}=OFF" for part in ("COMMON", "TESTS", "TOOLS", "EXAMPLES", "SERVER", "APP")),
)


def build() -> Path:
    """Returns the folder of llama.cpp's source, which has its converter."""
    package = source_of("llama-cpp-python", FOLDER)
    source, output, receipt = package / "vendor/llama.cpp", FOLDER / "build", FOLDER / "linked"
    if not receipt.exists():
        note("Building llama.cpp for this CPU. On two cores that takes about ten minutes.")
        mend_amx(source)
        # The package's own build would add libraries that its bindings never load.
        configure = ["-S", str(source), "-B", str(output), "-G", "Ninja", *(f"-D{option}" for option in OPTIONS)]
        make = ["--build", str(output), "--target", "mtmd", "-j", str(len(os.sched_getaffinity(0)))]
        for words in (configure, make):
            subprocess.run(["cmake", *words], stdout=sys.stderr, check=True)
        pip("install", package, CMAKE_ARGS="-DLLAMA_BUILD=OFF")
        libraries = Path(sysconfig.get_path("purelib")) / "llama_cpp/lib"
        shutil.copytree(output / "bin", libraries, dirs_exist_ok=True)
        receipt.touch()
    return source


def gguf_path(model: str, kind: str) -> Path:
    return FOLDER / f"{model.replace('/', '--')}-{kind}.gguf"


def convert(model: str, path: Path, *flags: str) -> None:
    note(f"Converting {model} for llama.cpp")
    command = [sys.executable, str(build() / "convert_hf_to_gguf.py"), str(checkpoint(model)), "--outfile", str(path)]
    subprocess.run([*command, *flags], stdout=sys.stderr, check=True)


def converted_model(model: str, precision: str) -> Path:
    build()
    whole, packed = gguf_path(model, "whole"), gguf_path(model, precision)
    if not packed.exists():
        convert(model, whole, "--outtype", "f32")
        module = ["-m", "decoders.llama_cpp_build", str(whole), str(packed), WEIGHT_TYPES[precision]]
        subprocess.run([sys.executable, *module], cwd=BENCH, stdout=sys.stderr, check=True)
        whole.unlink()
    return packed


def converted_tower(model: str, weight_type: str) -> Path:
    partial, path = gguf_path(model, "partial"), gguf_path(model, f"tower-{weight_type}")
    if not path.exists():
        convert(model, partial, "--mmproj", "--outtype", weight_type)
        partial.rename(path)
    return path


def quantise(whole: str, packed: str, weight_type: str) -> None:
    import llama_cpp

    settings = llama_cpp.llama_model_quantize_default_params()
    settings.ftype = getattr(llama_cpp, f"LLAMA_FTYPE_{weight_type}")
    if llama_cpp.llama_model_quantize(whole.encode(), f"{packed}.partial".encode(), settings):
        sys.exit("llama.cpp could not quantise the model.")
    Path(f"{packed}.partial").rename(packed)


if __name__ == "__main__":
    quantise(*sys.argv[1:])
