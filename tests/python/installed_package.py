"""`pip install .` into a fresh virtual environment. `make test-package` runs these."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from scripted_server import ScriptedServer

ROOT = Path(__file__).resolve().parents[2]

JOB = """
import sys
rows = [{"text": f"row {n}"} for n in range(50)]
to_request = lambda row: {"messages": [{"role": "user", "content": row["text"]}]}
parse = lambda response: {"words": response["choices"][0]["message"]["content"].split()}
assert headrace.pump(rows, to_request, parse, sys.argv[1], "out").rows_processed == 50
assert headrace.pump(rows, to_request, parse, sys.argv[1], "out").rows_done_prior == 50

import pyarrow.parquet
assert sorted(pyarrow.parquet.read_table("out")["words"].to_pylist()) == sorted(row["text"].split() for row in rows)
try:
    headrace.pump(rows, to_request, parse, "nonsense", "out")
except headrace.UsageError:
    print(open("/proc/self/maps").read())
"""
# As PyTorch does.
FOR_ALL = "import ctypes; [ctypes.CDLL(name, ctypes.RTLD_GLOBAL) for name in ('libgcc_s.so.1', 'libstdc++.so.6')]"


def run(*command, **options):
    variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    result = subprocess.run(command, env=variables, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout[-4000:] + result.stderr[-4000:]
    return result.stdout


@pytest.fixture(scope="module")
def tools(tmp_path_factory):
    """The bin/ of a virtual environment that has the package."""
    folder = tmp_path_factory.mktemp("venv")
    run(os.environ.get("PACKAGE_PYTHON", sys.executable), "-m", "venv", folder)
    run(folder / "bin/pip", "install", "--no-compile", ROOT)
    return folder / "bin"


@pytest.mark.parametrize(
    "imports",
    [
        "import headrace, pyarrow.dataset, ssl",
        "import ssl, pyarrow.dataset, headrace",
        f"{FOR_ALL}; import pyarrow.dataset, headrace",
    ],
    ids=["first", "last", "after-global-libraries"],
)
def test_a_job_runs_in_any_order_of_imports_with_libraries_of_its_own(tools, tmp_path, imports):
    with ScriptedServer() as server:
        mapped = run(tools / "python", "-c", imports + JOB, server.url, cwd=tmp_path)
    arrows = {Path(path).parent.name for path in re.findall(r"/\S+/libarrow(?:-headrace)?\.so\S*", mapped)}
    assert arrows == {"libs", "pyarrow"}


def test_nothing_leads_back_to_the_clone(tools):
    (module,) = tools.parent.glob("lib/*/site-packages/headrace/_core*.so")
    libraries = re.findall(r"(\S+) => (\S+)", run("ldd", module))
    outside = {name.split(".")[0] for name, path in libraries if not path.startswith(str(module.parent))}
    assert outside <= {"libc", "libm", "libdl", "librt", "libpthread", "libresolv", "libutil"}
    assert (module.parent / "py.typed").is_file()
    assert not [path for path in module.parent.rglob("*") if path.is_symlink()]


def test_its_command_hears_a_recording(tools, examples):
    arguments = ("transcribe", examples / "train.flac", "--model", "openai/whisper-tiny", "--precision", "fp32")
    assert "train leaves early" in run(tools / "headrace", *arguments).lower()
