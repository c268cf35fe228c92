import os
import shutil
import subprocess
import sys
from pathlib import Path

from headrace import __version__, _core


def test_the_package_has_the_version_of_the_command(headrace):
    assert __version__ in headrace("--version").stdout.split()


def test_the_module_exports_only_its_entry_point():
    listing = subprocess.run(["nm", "-D", "--defined-only", _core.__file__], capture_output=True, text=True, check=True)
    assert [line.split()[-1] for line in listing.stdout.splitlines()] == ["PyInit__core"]


def test_pips_first_question_makes_the_environment_of_a_fresh_clone(tmp_path):
    root = Path(__file__).resolve().parents[2]
    shutil.copytree(root / "python/build_tools", tmp_path / "python/build_tools")
    for name in ("pyproject.toml", "CMakeLists.txt", "README.md", "LICENSE"):
        shutil.copy(root / name, tmp_path)
    (tmp_path / "scripts").mkdir()
    (tmp_path / "scripts/environment.sh").write_text(f'#!/bin/sh\nln -s "{sys.prefix}" "$2"\n')
    (tmp_path / "scripts/environment.sh").chmod(0o755)
    ask = "import headrace_backend as backend; backend.prepare_metadata_for_build_wheel('metadata')"
    variables = {"PATH": os.defpath, "PYTHONPATH": "python/build_tools"}
    subprocess.run([sys.executable, "-c", ask], cwd=tmp_path, env=variables, check=True)
    assert "Name: headrace" in (tmp_path / f"metadata/headrace-{__version__}.dist-info/METADATA").read_text()
