import subprocess

from headrace import __version__, _core


def test_the_package_has_the_version_of_the_command(headrace):
    assert __version__ in headrace("--version").stdout.split()


def test_the_module_exports_only_its_entry_point():
    listing = subprocess.run(["nm", "-D", "--defined-only", _core.__file__], capture_output=True, text=True, check=True)
    assert [line.split()[-1] for line in listing.stdout.splitlines()] == ["PyInit__core"]
