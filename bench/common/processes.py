"""Runs headrace or a peer once, each time in a fresh process.

A child's peak memory starts from its parent's, so the scripts that time them must import nothing heavy.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from common.environment import BENCH, ENVIRONMENT, note
from common.peer_setting import PeerSetting

COMPUTE_TYPES = {"int8": "int8", "fp32": "float32"}


@dataclass(frozen=True)
class Run:
    elapsed_s: float
    load_s: float
    peak_rss_bytes: int
    texts: list[str]
    isa: str = ""
    tokens_in: int = 0
    tokens_out: int = 0
    latencies_s: list[float] = field(default_factory=list)
    amx: bool = False  # whether a peer asked Linux for it


def wait_for_peak(process: "subprocess.Popen[Any]") -> int:
    """Waits for the process to end, and returns the kernel's count of its peak resident bytes."""
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    return usage.ru_maxrss * 1024


def measure(command: list[str | Path], variables: dict[str, str]) -> tuple[Any, int]:
    """The JSON that the command prints, and its peak memory."""
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+", errors="replace") as log:
        process = subprocess.Popen(command, env=os.environ | variables, stdout=output, stderr=log)
        peak = wait_for_peak(process)
        output.seek(0)
        log.seek(0)
        if process.returncode:
            sys.exit(f"{log.read()}{command[0]} {command[1]} ended with status {process.returncode}.")
        return json.load(output), peak


def write_rows(rows: list[dict[str, Any]], folder: str) -> Path:
    path = Path(folder) / "input.jsonl"
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def run_job(binary: Path, job: str, rows: list[dict[str, Any]], *flags: str) -> tuple[Any, int, list[dict[str, Any]]]:
    """headrace's summary, its peak memory, and a result for each row. Rows have an `id`."""
    with tempfile.TemporaryDirectory() as folder:
        out, exported = Path(folder) / "out", Path(folder) / "results.jsonl"
        command: list[str | Path] = [binary, job, write_rows(rows, folder), "-o", out, "--id-column", "id", "--json"]
        summary, peak = measure([*command, *flags], {})
        subprocess.run([binary, "export", out, exported], check=True, capture_output=True)
        results = {result["id"]: result for result in map(json.loads, exported.read_bytes().splitlines())}
    return summary, peak, [results[row["id"]] for row in rows]


def converted_model(model: str, compute_type: str, files: list[str]) -> Path:
    """Converts on first use. The weights are stored as they are used, which gives the peer its quickest load."""
    label = Path(model).name if Path(model).is_absolute() else model
    folder = ENVIRONMENT / "models" / re.sub(r"[^\w.-]", "--", f"{label}-{compute_type}")
    if not folder.exists():
        note(f"Converting {label} for CTranslate2")
        partial = folder.with_name(folder.name + ".partial")
        shutil.rmtree(partial, ignore_errors=True)
        name, _, revision = model.partition("@")
        flags = ["--model", name, "--revision", revision or "main", "--quantization", compute_type]
        flags += ["--output_dir", str(partial), "--copy_files", *files]
        subprocess.run([ENVIRONMENT / "bin/ct2-transformers-converter", *flags], stdout=sys.stderr, check=True)
        partial.rename(folder)
    return folder


def module_output(module: str, job: dict[str, Any], rows: list[dict[str, Any]], **variables: str) -> tuple[Any, int]:
    """The module takes its job as JSON, and prints JSON."""
    # NumPy's idle BLAS threads would spin on the peer's cores.
    variables |= {"OPENBLAS_NUM_THREADS": "1", "TOKENIZERS_PARALLELISM": "false", "PYTHONPATH": str(BENCH)}
    with tempfile.TemporaryDirectory() as folder:
        job = job | {"rows": str(write_rows(rows, folder))}
        return measure([sys.executable, "-m", module, json.dumps(job)], variables)


def run_module(module: str, job: dict[str, Any], rows: list[dict[str, Any]], **variables: str) -> Run:
    """The module prints the fields of a Run."""
    result, peak = module_output(module, job, rows, **variables)
    if result.get("amx") and (cap := os.environ.get("HEADRACE_ISA", "amx")) != "amx":
        sys.exit(f"{module} asked for AMX, so the cap of {cap} did not hold it.")
    return Run(peak_rss_bytes=peak, **result)


def run_peer_module(
    args: argparse.Namespace,
    module: str,
    setting: PeerSetting,
    job: dict[str, Any],
    rows: list[dict[str, Any]],
    model_files: list[str],
) -> Run:
    """Runs CTranslate2."""
    compute_type = COMPUTE_TYPES[args.precision]
    model = converted_model(args.model, compute_type, model_files)
    job = job | asdict(setting) | {"model": str(model), "compute_type": compute_type}
    return run_module(module, job, rows, **setting.variables())
