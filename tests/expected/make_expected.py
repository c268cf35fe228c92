"""Remakes the files in this folder with Transformers. Run it where torch, transformers and soundfile are installed."""

import json
from pathlib import Path

import numpy as np
import soundfile
import torch
import transformers

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
CLIPS = ["examples/river.flac", "examples/train.flac", "tests/data/german.flac", "tests/data/spanish.flac"]


def noise(seed, count):
    """Uniform on [-1, 1), as `noise` in tests/features/noise.h makes it."""
    bits = (np.arange(count, dtype=np.uint64) + np.uint64(seed * 1_000_003)) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(29))) * np.uint64(0xBF58476D1CE4E5B9)
    return ((bits >> np.uint64(56)).astype(np.float32) - 128) / 128


def rounded(values):
    return [round(float(value), 5) for value in np.ravel(values)]


def log_mel():
    cases = []
    for bins, count in [(80, 20_011), (128, 480_000)]:
        samples = 0.001 * noise(1, count) + 0.5 * np.sin(np.arange(count) * 0.17)
        extractor = transformers.WhisperFeatureExtractor(feature_size=bins)
        features = extractor(samples.astype(np.float32), sampling_rate=16_000).input_features[0].T
        frames = [0, 1, 96, 125, 126, 2999]
        cases.append({"bins": bins, "samples": count, "frames": frames, "values": rounded(features[frames])})
    return cases


def random_whisper():
    """A tiny network with large-v3's 128 bins, a short decoder like turbo's, and an untied output layer."""
    config = {
        "num_mel_bins": 128, "d_model": 64, "vocab_size": 70, "max_target_positions": 48,
        "encoder_layers": 3, "encoder_attention_heads": 2, "encoder_ffn_dim": 80,
        "decoder_layers": 2, "decoder_attention_heads": 4, "decoder_ffn_dim": 112, "tie_word_embeddings": False,
    }  # fmt: skip
    end = 22
    marks = {"pad_token_id": end, "bos_token_id": end, "eos_token_id": end, "decoder_start_token_id": 1}
    model = transformers.WhisperForConditionalGeneration(
        transformers.WhisperConfig(**config, **marks, begin_suppress_tokens=None)
    ).eval()
    tensors = []
    for seed, (name, tensor) in enumerate(model.state_dict().items()):
        # Powers of two, so that fp16 and bf16 hold the values exactly. They are large enough for every part to count.
        is_norm = name.endswith("norm.weight")
        scale = 2.0 if is_norm else 1.0 if "embed" in name else 0.0625 if "conv" in name else 0.25
        tensor.copy_(torch.from_numpy(scale * noise(seed, tensor.numel())).view(tensor.shape))
        tensors.append([name, list(tensor.shape), scale])

    requests = []
    for seed in range(1000, 1006):
        features = torch.from_numpy(noise(seed, 3000 * 128)).view(1, 3000, 128).transpose(1, 2)
        prompt = torch.tensor([[1] + [(seed * i) % 60 + 8 for i in range(1, 2 + 4 * (seed % 6))]])
        request = {"seed": seed, "prompt": prompt[0].tolist()}
        request["logits"] = rounded(model(features, decoder_input_ids=prompt).logits[0, -1])
        for beam in (1, 4):
            search = transformers.GenerationConfig(num_beams=beam, max_new_tokens=20, **marks)
            tokens = transformers.GenerationMixin.generate(
                model, features, decoder_input_ids=prompt, generation_config=search
            )
            request[f"beam_{beam}"] = [token for token in tokens[0, prompt.shape[1] :].tolist() if token != end]
        requests.append(request)
    return {"config": config, "end": end, "tensors": tensors, "requests": requests}


def whisper_tiny():
    name = "openai/whisper-tiny"
    processor = transformers.WhisperProcessor.from_pretrained(name)
    model = transformers.WhisperForConditionalGeneration.from_pretrained(
        name, dtype="float32", attn_implementation="eager"
    )

    def decode(tokens):
        return processor.decode(tokens, skip_special_tokens=True, clean_up_tokenization_spaces=False).strip()

    results = {}
    for clip in CLIPS:
        inputs = processor(
            soundfile.read(ROOT / clip)[0], sampling_rate=16_000, return_tensors="pt", return_attention_mask=True
        )

        def generate(task="transcribe", inputs=inputs, **options):
            return model.generate(**inputs, task=task, **options)

        language = model.detect_language(inputs.input_features)[0]
        prompt = processor.get_prompt_ids("ALL IN CAPITALS, WITH NO STOPS", return_tensors="pt")
        segments = generate(return_timestamps=True, return_segments=True)["segments"][0]
        timed = generate(return_token_timestamps=True, return_segments=True)["segments"][0][0]
        greedy = generate(return_dict_in_generate=True, output_scores=True)
        first = model(inputs.input_features, decoder_input_ids=greedy["sequences"][:, :1]).logits[0, 0]
        scores = torch.cat(greedy["scores"]).log_softmax(-1).max(-1).values
        results[clip] = {
            "no_speech_prob": float(first.softmax(-1)[processor.tokenizer.convert_tokens_to_ids("<|nocaptions|>")]),
            "avg_logprob": float(scores.mean()),
            "language": processor.decode(language).strip("<|>"),
            "greedy": decode(generate()[0]),
            "beam": decode(generate(num_beams=5)[0]),
            "translated": decode(generate("translate")[0]),
            "prompted": decode(generate(prompt_ids=prompt)[0]),
            "segments": [[*rounded([s["start"], s["end"]]), decode(s["tokens"])] for s in segments],
            "token_ends": [
                [processor.decode(token), *rounded(time)]
                for token, time in zip(timed["tokens"], timed["token_timestamps"], strict=True)
            ],
        }
    return results


def levers():
    """whisper-tiny with an encoder of 12 s, and with all but its first 4,000 tokens of text suppressed."""
    name = "openai/whisper-tiny"
    processor = transformers.WhisperProcessor.from_pretrained(name)
    model = transformers.WhisperForConditionalGeneration.from_pretrained(name, dtype="float32")

    def run(clip, frames=3000, **options):
        features = processor(soundfile.read(ROOT / clip)[0], sampling_rate=16_000, return_tensors="pt").input_features
        result = model.generate(features[..., :frames], return_dict_in_generate=True, output_scores=True, **options)
        text = processor.decode(result["sequences"][0], skip_special_tokens=True, clean_up_tokenization_spaces=False)
        scores = torch.cat(result["scores"]).log_softmax(-1).max(-1).values
        return {"text": text.strip(), "avg_logprob": float(scores.mean())}

    end = processor.tokenizer.eos_token_id
    cut = [token for token in range(4000, end) if len(processor.decode([token]).strip("\ufffd")) > 1]
    banned = sorted({*cut, *model.generation_config.suppress_tokens})
    results = {"cut": {clip: run(clip, suppress_tokens=banned) for clip in CLIPS[:2]}}
    encoder = model.model.encoder
    model.config.max_source_positions = encoder.max_source_positions = 600
    encoder.embed_positions = torch.nn.Embedding.from_pretrained(encoder.embed_positions.weight[:600])
    return results | {"fitted": {clip: run(clip, frames=1200) for clip in CLIPS[:2]}}


if __name__ == "__main__":
    with torch.no_grad():
        for make in (log_mel, random_whisper, whisper_tiny, levers):
            (HERE / f"{make.__name__}.json").write_text(json.dumps(make(), ensure_ascii=False) + "\n", encoding="utf-8")
