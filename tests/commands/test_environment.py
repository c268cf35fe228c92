"""When scripts/environment.sh makes, updates and leaves alone the environment."""

import os
import shutil
import subprocess

import pytest

# Logs its arguments, then makes the prefix and exits as $STATUS says.
MANAGER = """#!/bin/sh
printf '%s|' "$@"
mkdir -p "$5"
exit "$STATUS"
"""


@pytest.fixture
def clone(examples, tmp_path):
    shutil.copytree(examples.parent / "scripts", tmp_path / "clone/scripts")
    (tmp_path / "clone/environment.yml").write_text("channels:\n  - conda-forge\ndependencies:\n  - a >=1,<2  # why\n")
    (tmp_path / "micromamba").write_text(MANAGER)
    (tmp_path / "micromamba").chmod(0o755)
    return tmp_path / "clone"


def prepare(clone, status=0):
    variables = {"PATH": f"{clone.parent}:{os.environ['PATH']}", "STATUS": str(status)}
    command = [clone / "scripts/environment.sh", "environment.yml", ".env"]
    result = subprocess.run(command, env=variables, capture_output=True, text=True)
    assert result.returncode == status
    return result.stdout


def test_it_is_made_once_and_from_conda_forge_alone(clone):
    assert prepare(clone).endswith("|--override-channels|--channel|conda-forge|a >=1,<2|")
    assert prepare(clone) == ""


def test_a_new_package_is_added_in_place(clone):
    prepare(clone)
    with (clone / "environment.yml").open("a") as file:
        file.write("  - b\n")
    call = prepare(clone).split("|")
    assert (call[0], call[-2]) == ("install", "b")


def test_an_interrupted_one_is_made_again_from_nothing(clone):
    prepare(clone, status=130)
    (clone / ".env/half").touch()
    assert prepare(clone).startswith("create|")
    assert not (clone / ".env/half").exists()


def test_a_moved_one_is_made_again(clone):
    prepare(clone)
    assert prepare(clone.rename(clone.parent / "moved")).startswith("create|")
