"""pip's way in: scikit-build-core, with the compiler, the tools and the libraries of .env/."""

import os
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from scikit_build_core import build

ROOT = Path(__file__).resolve().parents[2]
TOOLS = ROOT / ".env/bin"


def _enter_environment() -> None:
    if not os.environ.get("HEADRACE_KEEP_ENVIRONMENT"):
        # pip's PYTHONPATH hides the packages of any Python that the script starts, pip among them.
        variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        script = [str(ROOT / "scripts/environment.sh"), "environment.yml", ".env"]
        if subprocess.run(script, env=variables, check=False).returncode:
            sys.exit("The build environment could not be made. See the lines above.")
    os.environ["PATH"] = f"{TOOLS}{os.pathsep}{os.environ['PATH']}"
    os.environ["CMAKE_EXECUTABLE"] = str(TOOLS / "cmake")
    # These are meant for the system's compiler and libraries.
    for name in ("CFLAGS", "CXXFLAGS", "CPPFLAGS", "LDFLAGS", "LIBRARY_PATH", "CPATH"):
        os.environ.pop(name, None)


def _in_environment(hook: Callable[..., str]) -> Callable[..., str]:
    def call(*arguments: Any, **keywords: Any) -> str:
        _enter_environment()
        return hook(*arguments, **keywords)

    return call


# Even the metadata needs CMake. Without the get_requires_for_ hooks, pip is not asked to fetch another.
prepare_metadata_for_build_wheel = _in_environment(build.prepare_metadata_for_build_wheel)
prepare_metadata_for_build_editable = _in_environment(build.prepare_metadata_for_build_editable)
build_wheel = _in_environment(build.build_wheel)
build_editable = _in_environment(build.build_editable)
build_sdist = build.build_sdist
