"""Compares headrace's fp32 transcripts with Transformers', and its int8 ones across --batch and --threads."""

import argparse
import sys
from functools import partial
from pathlib import Path

from common import environment
from common.comparison import LEAST_EQUAL_PERCENT, agree, is_invariant, remembered
from speech.clips import SAMPLE_RATE, Clip, read_clips, read_samples
from speech.engines import run_headrace, speech_arguments


def transformers_texts(args: argparse.Namespace, clips: list[Clip]) -> list[str]:
    """Greedy fp32 text, a clip at a time."""
    from transformers import WhisperForConditionalGeneration, WhisperProcessor

    name, _, revision = args.model.partition("@")
    processor = WhisperProcessor.from_pretrained(name, revision=revision or "main")
    model = WhisperForConditionalGeneration.from_pretrained(name, revision=revision or "main", dtype="float32")
    task = {"language": args.language, "task": "transcribe"} if model.generation_config.is_multilingual else {}

    def transcribe(path: Path) -> str:
        environment.note(f"Transformers: {path.name}")
        inputs = processor(read_samples(str(path)), sampling_rate=SAMPLE_RATE, return_tensors="pt")
        tokens = model.generate(inputs.input_features, num_beams=1, do_sample=False, **task)[0]
        return str(processor.decode(tokens, skip_special_tokens=True, clean_up_tokenization_spaces=False)).strip()

    paths = [Path(clip.audio_filepath) for clip in clips]
    return [remembered(f"{args.model} {args.language}", path.read_bytes(), partial(transcribe, path)) for path in paths]


def main() -> None:
    parser = speech_arguments(__doc__)
    parser.add_argument("--only", choices=["fp32", "int8"], help="run one of the two checks")
    args = parser.parse_args()
    environment.enter()
    clips = read_clips(args.manifest, args.limit)
    names = [Path(clip.audio_filepath).name for clip in clips]

    passed = True
    if args.only != "int8":
        ours = run_headrace(args, clips, "--precision", "fp32").texts
        passed &= agree("fp32 against Transformers", names, transformers_texts(args, clips), ours, LEAST_EQUAL_PERCENT)
    if args.only != "fp32":
        passed &= is_invariant(names, lambda *flags: run_headrace(args, clips, *flags).texts)
    sys.exit(0 if passed else 1)


if __name__ == "__main__":
    main()
