"""Runs tests/tools/stages.cc, and compares what it writes with a reference's stages."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from families.reference import Question, Reference, Stages

# Each is well above what sums in another order give. A frame's time is a float32, and pixels span at most 2.
MOST_DIFFERENCE = {"frames": 1e-3, "pictures": 1e-5, "sound": 2e-3, "tower": 2e-3, "logits": 2e-3}


@dataclass(frozen=True)
class Finding:
    stage: str
    agrees: bool
    detail: str


def our_stages(tool: Path, folder: Path, question: Question, tokens: int) -> Stages:
    values = {"kind": question.kind, "tokens": tokens, "text": question.text, "sound": question.sound}
    values |= {"picture": question.still or question.video, "hotwords": question.hotwords, "to": question.target}
    values["from" if question.kind == "translation" else "language"] = question.language
    with tempfile.TemporaryDirectory() as out:
        arguments = [f"{key}={value}" for key, value in values.items() if value]
        if subprocess.run([tool, folder, out, *arguments], stdout=subprocess.DEVNULL).returncode:
            sys.exit("headrace cannot run this model.")
        return {path.stem: np.load(path) for path in Path(out).iterdir()}


def numbered(stages: Stages, name: str) -> dict[int, NDArray[Any]]:
    return dict(sorted((int(key.split("-")[1]), array) for key, array in stages.items() if key.startswith(f"{name}-")))


def near(stage: str, ours: NDArray[Any], theirs: NDArray[Any], scale: float = 1) -> Finding:
    if ours.shape != theirs.shape:
        return Finding(stage, False, f"our shape is {ours.shape}, and the reference's {theirs.shape}")
    errors = np.abs(ours - theirs) / scale
    place = tuple(map(int, np.unravel_index(errors.argmax(), errors.shape)))
    detail = f"{errors.size} values differ by {errors.mean():.1e} on average, and {errors.max():.1e} at {place}"
    return Finding(stage, bool(errors.max() <= MOST_DIFFERENCE[stage]), detail)


def shared_length(ours: list[int], theirs: list[int]) -> int:
    return next(
        (at for at, (a, b) in enumerate(zip(ours, theirs, strict=False)) if a != b), min(len(ours), len(theirs))
    )


def equal(stage: str, ours: list[int], theirs: list[int], tokenizer: Any) -> Finding:
    if ours == theirs:
        return Finding(stage, True, f"{len(ours)} tokens are equal")
    at = shared_length(ours, theirs)
    one, other = (tokenizer.convert_ids_to_tokens(tokens[at : at + 6]) for tokens in (ours, theirs))
    return Finding(
        stage, False, f"from token {at}, our {len(ours)} go {one}, and the reference's {len(theirs)} {other}"
    )


def compare_towers(ours: Stages, theirs: Stages) -> Iterator[Finding]:
    """Differences are shares of the rows' root mean square."""
    towers, width = numbered(ours, "tower"), theirs["embedded"].shape[1]
    places = [np.arange(len(rows)) + int(ours["places"][at]) for at, rows in towers.items()]
    expected = theirs["embedded"][np.concatenate(places)]
    found = np.concatenate([rows[:, :width] for rows in towers.values()])
    yield near("tower", found, expected, expected.std())
    if "deep" in theirs:
        yield near("tower", np.concatenate(list(towers.values()))[:, width:], theirs["deep"], theirs["deep"].std())


def compare(ours: Stages, theirs: Stages, reference: Reference) -> Iterator[Finding]:
    """In the order in which the stages run. It goes on only while the later ones can be lined up."""

    def ids(stages: Stages, name: str) -> list[int]:
        return [int(token) for token in stages[name]]

    if "times" in theirs:
        yield near("frames", ours["times"], theirs["times"])
    if "pixels" in theirs:
        laid_out = [reference.in_own_layout(group, "times" in theirs) for group in numbered(ours, "pictures").values()]
        yield near("pictures", np.concatenate(laid_out), theirs["pixels"])
    if "sound" in theirs:
        yield near("sound", np.concatenate(list(numbered(ours, "sound").values())), theirs["sound"])
    if "source" in theirs:
        yield equal("source", ids(ours, "source"), ids(theirs, "source"), reference.tokenizer)

    # A translator's forced tokens are in our prompt, and the first that the reference generates.
    our_text, their_text = (ids(stages, "prompt") + ids(stages, "tokens") for stages in (ours, theirs))
    start = len(ours["prompt"])
    forced = start - len(theirs["prompt"]) if "source" in theirs else 0
    yield (
        prompt := equal("prompt", our_text[:start], their_text[: len(theirs["prompt"]) + forced], reference.tokenizer)
    )
    if not prompt.agrees:
        return
    if len(ours["places"]):
        yield from compare_towers(ours, theirs)
    steps = min(shared_length(our_text, their_text) - start + 1, len(ours["top-tokens"]))
    steps = min(steps, len(theirs["logprobs"]) - forced)
    expected = np.take_along_axis(theirs["logprobs"][forced:][:steps], ours["top-tokens"][:steps].astype(int), axis=1)
    yield near("logits", ours["top-logprobs"][:steps], expected)
    yield equal("greedy", our_text[start:], their_text[start:], reference.tokenizer)
