"""pip's way in: scikit-build-core, with the compiler, the tools and the libraries of .env/."""

import os
import subprocess
import sys
from pathlib import Path
from typing import Any

from scikit_build_core import build

ROOT = Path(__file__).resolve().parents[2]
TOOLS = ROOT / ".env/bin"

# Set from the start, so that pip is not asked to fetch others.
os.environ["CMAKE_EXECUTABLE"] = str(TOOLS / "cmake")
os.environ["CMAKE_MAKE_PROGRAM"] = str(TOOLS / "ninja")


def _enter_environment() -> None:
    if not os.environ.get("HEADRACE_KEEP_ENVIRONMENT"):
        # pip's PYTHONPATH hides the packages of any Python that the script starts, pip among them.
        variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        script = [str(ROOT / "scripts/environment.sh"), "environment.yml", ".env"]
        if subprocess.run(script, env=variables, check=False).returncode:
            sys.exit("The build environment could not be made. See the lines above.")
    os.environ["PATH"] = f"{TOOLS}{os.pathsep}{os.environ['PATH']}"
    # These are meant for the system's compiler and libraries.
    for name in ("CFLAGS", "CXXFLAGS", "CPPFLAGS", "LDFLAGS", "LIBRARY_PATH", "CPATH"):
        os.environ.pop(name, None)


def build_wheel(*arguments: Any, **keywords: Any) -> str:
    _enter_environment()
    return build.build_wheel(*arguments, **keywords)


def build_editable(*arguments: Any, **keywords: Any) -> str:
    _enter_environment()
    return build.build_editable(*arguments, **keywords)


build_sdist = build.build_sdist
prepare_metadata_for_build_wheel = build.prepare_metadata_for_build_wheel
prepare_metadata_for_build_editable = build.prepare_metadata_for_build_editable
