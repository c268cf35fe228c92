"""Remakes speech_decoders.json with the reference code of bench/families/. Run it in .env-bench."""

import itertools
import json
import string
import sys
import tempfile
from pathlib import Path

import torch
from make_expected import HERE, ROOT

sys.path += [str(ROOT / "tests/commands"), str(ROOT / "bench")]
from speech_decoders import CLIP_SAMPLES, clip, write_audio8, write_qwen_asr

from families.loading import load_reference
from families.media import write_sound
from families.reference import Question

NEW_TOKENS = 24
HOTWORDS = "river, old mill，水车, wheel house, Zugspitze"
# So many that a word, once begun, often has a next token among the likeliest.
HOTWORDS += "".join(f",{first}{second}" for first in "FK" for second in string.ascii_lowercase)
BEAM = 3


def hotword_boost(tokenizer):
    """The rule of Audio8's own runtime."""
    words = [word.strip() for word in HOTWORDS.replace("，", ",").split(",")]
    spellings = [tokenizer.encode(text) for text in words + [f" {word}" for word in words if word.isascii()]]

    def boost(tokens, logits):
        so_far, boosts = tokens[0].tolist(), torch.zeros_like(logits[0])
        for spelling in spellings:
            for done, token in enumerate(spelling):
                if done <= len(so_far) and so_far[len(so_far) - done :] == spelling[:done]:
                    boosts[token] = max(boosts[token], 8 if done else 6)
        return logits + boosts * (logits >= logits.topk(50).values[0, -1])

    return boost


def transcript(reference, question, **options):
    prepared = reference.prepare(question)
    output = reference.generate(
        prepared.inputs, max_new_tokens=NEW_TOKENS, output_logits=True, output_scores=True, **options
    )
    prompt = len(prepared.stages["prompt"])
    written = output.sequences[0, 0 if "sound" in prepared.inputs else prompt :].tolist()
    tokens = list(itertools.takewhile(lambda token: token not in reference.ends(), written))
    text = reference.tokenizer.decode(tokens, skip_special_tokens=True).split("<asr_text>", 1)[-1]
    made = {"text": text.strip(" \t\r\n"), "prompt_tokens": prompt, "completion_tokens": len(tokens)}
    if "num_beams" not in options:
        scores = torch.cat(output.scores)  # with the boosts. Banned tokens keep their share
        logprob = (
            scores.where(scores.isfinite(), torch.cat(output.logits))
            .log_softmax(-1)[range(len(written)), written]
            .sum()
            .item()
        )
        made["avg_logprob"] = round(logprob / (len(tokens) + 1), 6)
    return made


def describe(scratch):
    sounds = [write_sound(scratch / f"{count}.wav", clip(count)) for count in CLIP_SAMPLES]

    def transcripts(reference, language="", hotwords="", **options):
        questions = [Question("speech", sound=sound, language=language, hotwords=hotwords) for sound in sounds]
        return [transcript(reference, question, **options) for question in questions]

    qwen = load_reference(write_qwen_asr(scratch / "qwen", converted=True))
    audio8 = load_reference(write_audio8(scratch / "audio8"))
    return {
        "qwen3_asr": {
            "plain": transcripts(qwen),
            "beam": transcripts(qwen, num_beams=BEAM),
            "hotwords": transcripts(qwen, hotwords=HOTWORDS),
            "german": transcripts(qwen, language="de"),
        },
        "arkasr": {
            "plain": transcripts(audio8),
            "beam": transcripts(audio8, num_beams=BEAM),
            "hotwords": transcripts(audio8, logits_processor=[hotword_boost(audio8.tokenizer)]),
        },
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        expected = {"new_tokens": NEW_TOKENS, "hotwords": HOTWORDS, "beam": BEAM} | describe(Path(folder))
    (HERE / "speech_decoders.json").write_text(json.dumps(expected, separators=(",", ":")) + "\n")
