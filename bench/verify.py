"""Compares each stage of a checkpoint at fp32 with its reference code, and names the first that differs."""

import argparse
import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from common import environment
from common.arguments import existing_file, positive

if TYPE_CHECKING:
    from families.reference import Question, Reference

SENTENCE = "The river turns the wheel, and the wheel drives the old mill."
VIDEO_SECONDS = 4


def folder_of(model: str, family: str | None) -> Path:
    """Downloads a name's configs, tokenizer and one form of its weights."""
    from huggingface_hub import hf_hub_download, snapshot_download
    from huggingface_hub.errors import HfHubHTTPError, HFValidationError, LocalEntryNotFoundError

    from families.loading import reference_for

    if Path(model).is_dir():
        return Path(model)
    name, _, revision = model.partition("@")
    small = ["*.json", "*.jinja", "*.txt", "*.model", "*.spm"]
    try:
        reference_for(Path(hf_hub_download(name, "config.json", revision=revision or "main")), family)
        for weights in ("model*.safetensors", "pytorch_model*.bin"):
            files = [*small, weights]
            folder = Path(
                snapshot_download(name, revision=revision or "main", allow_patterns=files, ignore_patterns="*/*")
            )
            if any(folder.glob(weights)):
                break
    except (HfHubHTTPError, HFValidationError, LocalEntryNotFoundError) as error:
        sys.exit(f"{model} is not a folder, and cannot be downloaded: {error}")
    return folder


def questions_for(reference: "Reference", args: argparse.Namespace, scratch: Path) -> "dict[str, Question]":
    from families import media
    from families.reference import Question
    from families.text import Translator

    if isinstance(reference, Translator):
        source, target = reference.languages(args.tag)
        return {"text": Question("translation", args.text or SENTENCE, language=source, target=target)}
    samples = media.samples_of(args.sound)
    if not len(samples):
        sys.exit(f"{args.sound} has no sound.")
    sound = media.write_sound(scratch / "sound.wav", samples)  # so that both sides hear one resampling
    if reference.kind == "speech":
        return {"sound": Question("speech", sound=sound, language=args.language)}
    about = Question("chat", args.text or "Describe this in detail.")
    questions = {
        "text": Question("chat", args.text or "How does a water mill work?"),
        "still": replace(about, still=args.still or media.write_still(scratch / "still.png")),
        "sound": replace(about, sound=sound),
        "video": replace(about, video=args.video or media.write_video(scratch / "video.mov", samples, VIDEO_SECONDS)),
    }
    return {name: question for name, question in questions.items() if name in reference.takes}


def verify(args: argparse.Namespace, model: str) -> bool:
    from families.loading import as_family, load_reference
    from families.stages import compare, our_stages

    folder = folder_of(model, args.family)
    faults = []
    with tempfile.TemporaryDirectory() as scratch:
        if args.family:
            folder = as_family(folder, args.family, Path(scratch) / "model")
        reference = load_reference(folder)
        questions = questions_for(reference, args, Path(scratch))
        if args.only and args.only not in questions:
            sys.exit(f"{model} takes no {args.only}.")
        for name in [args.only] if args.only else questions:
            print(f"{model}, {name}:", flush=True)
            ours = our_stages(args.tool, folder, questions[name], args.tokens)
            theirs = reference.stages(replace(questions[name], frames=tuple(ours.get("times", ()))), args.tokens)
            for finding in compare(ours, theirs, reference):
                print(f"  {'ok' if finding.agrees else 'DIFFERS':8}{finding.stage:9}{finding.detail}", flush=True)
                faults += [] if finding.agrees else [f"{finding.stage}, with the {name}"]
            print(f"  It wrote {reference.tokenizer.decode(ours['tokens'].astype(int).tolist())!r}")
    print(f"The first stage that differs is {faults[0]}." if faults else "Every stage agrees.")
    return not faults


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", metavar="model", help="a Hugging Face name, name@revision or a folder")
    parser.add_argument("--family", help="the model_type to run it as (default: the one in its config.json)")
    parser.add_argument("--only", choices=["text", "still", "sound", "video"], help="(default: all that it takes)")
    parser.add_argument("--tokens", type=positive, default=32, help="the longest answer (default: %(default)s)")
    parser.add_argument("--text", help="to translate from English, or to ask")
    parser.add_argument("--sound", type=existing_file, default=str(environment.ROOT / "examples/train.flac"))
    parser.add_argument("--language", default="en", help="the code of what is spoken (default: en)")
    parser.add_argument("--still", type=existing_file, help="an image (default: a drawn one)")
    parser.add_argument("--video", type=existing_file, help="at a constant frame rate (default: a drawn one)")
    parser.add_argument("--tag", default="", help="the target of an OPUS-MT model that has several, such as cmn_Hans")
    parser.add_argument("--tool", type=existing_file, default=str(environment.ROOT / "build/tests/stages"))
    args = parser.parse_args()
    environment.enter()
    verdicts = [verify(args, model) for model in args.models]
    sys.exit(0 if all(verdicts) else 1)


if __name__ == "__main__":
    main()
