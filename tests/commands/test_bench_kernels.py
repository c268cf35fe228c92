"""`headrace bench kernels`."""

import json
import re
from pathlib import Path

import pytest


def test_every_kernel_is_given_against_a_peak(headrace):
    results = headrace("bench", "kernels", "--repeats", 1, "--threads", 1, "--json").summary
    assert {result["unit"] for result in results} == {"GOPS", "GFLOPS", "GB/s"}
    assert {"linear int8", "encoder attention int8", "logits int8"} <= {result["kernel"] for result in results}
    for result in results:
        assert result["rate"] > 0
        assert result["share_of_peak"] == pytest.approx(result["rate"] / result["peak"])


def test_kernels_are_chosen_by_a_word_of_their_names(headrace):
    table = headrace("bench", "kernels", "--only", "Prompt", "--repeats", 1).stdout
    assert "prompt attention" in table
    assert "linear" not in table
    assert "no kernel has" in headrace("bench", "kernels", "--only", "fft", status=2).stderr


def test_a_report_holds_the_printed_results_and_the_machine_and_replaces_no_other(headrace, tmp_path):
    call = ("bench", "kernels", "--only", "prompt", "--repeats", 1, "--json", "--report", tmp_path / "new/reports")
    run = headrace(*call)
    files = sorted((tmp_path / "new/reports").iterdir())
    assert [file.suffix for file in files] == [".html", ".json", ".md"]
    assert all(re.fullmatch(r"bench-kernels-\d{8}-\d{6}", file.stem) and str(file) in run.stderr for file in files)
    saved = json.loads(files[1].read_text())
    assert saved["results"] == run.summary
    assert saved["report"]["partial"] is False
    assert saved["report"]["machine"]["cpu"] in Path("/proc/cpuinfo").read_text()
    assert saved["report"]["versions"]["headrace"] in headrace("--version").stdout
    headrace(*call)
    assert len(list((tmp_path / "new/reports").iterdir())) == 6


def test_a_report_that_cannot_be_written_is_refused_before_any_timing(headrace, tmp_path):
    (tmp_path / "file").touch()
    run = headrace("bench", "kernels", "--report", tmp_path / "file", status=2)
    assert ("cannot be written" in run.stderr, run.stdout) == (True, "")
