"""The Python environment of the peers, kept apart from the product's."""

import os
import subprocess
import sys
import tarfile
from pathlib import Path

BENCH = Path(__file__).resolve().parents[1]
ROOT = BENCH.parent
ENVIRONMENT = ROOT / ".env-bench"
# Merely importing OpenVINO would report to its maker.
NO_TELEMETRY = {"OPENVINO_TELEMETRY_OPTOUT": "1", "ORT_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}


def note(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def pip(*words: str | Path, python: str | Path = sys.executable, **variables: str) -> None:
    if subprocess.run(
        [python, "-m", "pip", "--quiet", *words], env=os.environ | variables, stdout=sys.stderr
    ).returncode:
        sys.exit("pip could not install a peer. Run the same command again once its error is mended.")


def enter() -> None:
    """Starts the running script again inside the environment, which is created first if need be."""
    os.environ.update(NO_TELEMETRY)
    if Path(sys.prefix) == ENVIRONMENT:
        return
    python = ENVIRONMENT / "bin/python"
    wanted = BENCH / "requirements.txt"
    installed = ENVIRONMENT / "requirements.txt"
    if not installed.exists() or installed.read_text() != wanted.read_text():
        note(f"Installing the peers in {ENVIRONMENT}. With PyTorch, that is several GB.")
        subprocess.run([sys.executable, "-m", "venv", ENVIRONMENT], check=True)
        pip("install", "-r", wanted, python=python)
        installed.write_text(wanted.read_text())
    os.execv(python, [str(python), *sys.argv])


def source_of(package: str, folder: Path) -> Path:
    """Unpacks a package's source from PyPI in the folder, unless it is there."""
    source = folder / "source"
    if not source.exists():
        pip("download", "--no-deps", "--no-binary", package, "-d", folder, package)
        path = max(folder.glob("*.tar.gz"))
        with tarfile.open(path) as archive:
            archive.extractall(folder, filter="data")
        (folder / path.name.removesuffix(".tar.gz")).rename(source)
    return source
