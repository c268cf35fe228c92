"""Converts models for OpenVINO, and gives the properties that it runs them with."""

import os
import subprocess
import sys
import sysconfig
from importlib.metadata import version
from pathlib import Path
from typing import Any

from common.checkpoint import checkpoint
from common.environment import BENCH, ENVIRONMENT, note, pip

FOLDER = ENVIRONMENT / "openvino"
EXPORTER = ("optimum-intel>=2.4", "torch<2.15", "torchvision<0.30")  # it calls torch.jit.trace, which 2.16 lacks


def exporter() -> Path:
    """The Python of an environment over the peers' own, since optimum-intel needs older PyTorch and Transformers."""
    prefix = FOLDER / "exporter"
    python, receipt = prefix / "bin/python", prefix / "installed"
    if not receipt.exists():
        note(f"Installing OpenVINO's exporter in {prefix}")
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", prefix], check=True)
        packages = Path(sysconfig.get_path("purelib"))
        (prefix / packages.relative_to(ENVIRONMENT) / "peers.pth").write_text(f"{packages}\n")
        wanted = [*EXPORTER, f"openvino=={version('openvino')}"]
        pip("install", "--no-warn-conflicts", *wanted, python=python)
        receipt.touch()
    return python


def openvino_model(model: str) -> Path:
    folder = FOLDER / model.replace("/", "--")
    if not folder.exists():
        command: list[str | Path] = [exporter(), "-m", "common.openvino_export", checkpoint(model), folder]
        note(f"Converting {model} for OpenVINO")
        subprocess.run(command, env=os.environ | {"PYTHONPATH": str(BENCH)}, stdout=sys.stderr, check=True)
    return folder


def openvino_properties(job: dict[str, Any]) -> dict[str, Any]:
    # Each worker would pin its threads to the same first cores.
    properties = {"INFERENCE_NUM_THREADS": job["intra"], "ENABLE_CPU_PINNING": job["inter"] == 1}
    # By itself it takes bf16 where the CPU has that. With f32 it quantises activations as it goes.
    return properties | ({"INFERENCE_PRECISION_HINT": "f32"} if job["force_f32"] else {})
