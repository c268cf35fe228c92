"""Tiny Qwen3-ASR and Audio8 checkpoints with random weights, in the layouts of the published ones.

tests/expected/make_speech_decoders.py runs the same folders in Transformers, so run it again after any change here.
"""

import itertools
import json

import numpy as np
from random_weights import noise, write_safetensors

from decoders import DATA, Tensors, add_decoder

# Under half a second, under one chunk, whole chunks, into a second block of attention, and into a third.
CLIP_SAMPLES = [4_837, 13_790, 32_000, 149_999, 263_111]

TOWER = {
    "model_type": "qwen3_asr_audio_encoder", "num_mel_bins": 128, "downsample_hidden_size": 24, "d_model": 64,
    "encoder_layers": 2, "encoder_attention_heads": 2, "encoder_ffn_dim": 80, "output_dim": 48, "n_window": 50,
    "n_window_infer": 800, "conv_chunksize": 500, "max_source_positions": 1500, "activation_function": "gelu",
    "scale_embedding": False,
}  # fmt: skip
TEXT = {
    "num_hidden_layers": 2, "intermediate_size": 112, "num_attention_heads": 4, "hidden_act": "silu",
    "rms_norm_eps": 1e-6, "rope_theta": 1000000, "max_position_embeddings": 4096, "tie_word_embeddings": True,
}  # fmt: skip
QWEN_TEXT = TEXT | {"model_type": "qwen3", "hidden_size": 48, "head_dim": 32, "num_key_value_heads": 2}
MROPE = {"interleaved": True, "mrope_interleaved": True, "mrope_section": [6, 5, 5], "rope_type": "default"}
AUDIO8 = TEXT | {
    "model_type": "arkasr", "architectures": ["ArkasrForConditionalGeneration"], "hidden_size": 64,
    "num_key_value_heads": 4, "adapter_type": "qwen3_asr_mlp_tower", "merge_factor": 4, "use_rope": False,
    "qwen3_asr_mlp_tower_layers": 2, "qwen3_asr_mlp_tower_hidden_size": 0, "whisper_config": {"num_mel_bins": 80},
}  # fmt: skip
EXTRACTOR = {"feature_size": 128, "hop_length": 160, "n_fft": 400, "dither": 0.0, "chunk_length": 30}

QWEN_MARKS = {"audio_bos_token": "<|audio_start|>", "audio_eos_token": "<|audio_end|>", "audio_token": "<|audio_pad|>"}
AUDIO8_MARKS = ["<|audio|>", "<|user|>", "<|begin_of_audio|>", "<|end_of_audio|>", "<|assistant|>"]
QWEN_TEMPLATE = (
    "<|im_start|>system\n{{ messages[0].content[0].text }}<|im_end|>\n<|im_start|>user\n"
    "<|audio_start|><|audio_pad|><|audio_end|><|im_end|>\n{{ '<|im_start|>assistant\\n' }}"
)


def clip(count):
    """16-bit samples of tones that change eight times a second, over noise."""
    pitches = np.repeat(noise(count, [count // 2000 + 1]), 2000)[:count].astype(float)
    phases = np.cumsum(1500 + 1300 * pitches) * (2 * np.pi / 16_000)
    return np.round(9000 * np.sin(phases) * np.abs(pitches) + 600 * noise(count + 1, [count])).astype("<i2")


def write_tokenizer(folder, words):
    """Returns the id of every token."""
    tokenizer = json.loads((DATA / "qwen/tokenizer.json").read_bytes())
    added = tokenizer["added_tokens"]
    for word in words:
        added.append(added[0] | {"id": added[-1]["id"] + 1, "content": word, "special": word.startswith("<|")})
    folder.mkdir()
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    return tokenizer["model"]["vocab"] | {token["content"]: token["id"] for token in added}


def add_tower(tensors, prefix, tower, projections):
    width, hidden, channels = tower["d_model"], tower["encoder_ffn_dim"], tower["downsample_hidden_size"]
    for level, inputs in enumerate([1, channels, channels], start=1):
        tensors.linear(f"{prefix}.conv2d{level}", channels, inputs, 3, 3, gain=2, bias=True)
    tensors.linear(f"{prefix}.conv_out", width, channels * tower["num_mel_bins"] // 8)
    for layer in (f"{prefix}.layers.{i}" for i in range(tower["encoder_layers"])):
        for name in ("q", "k", "v", "out"):
            tensors.linear(f"{layer}.self_attn.{name}_proj", width, width, gain=2 if name == "q" else 1, bias=True)
        for name in ("self_attn", "final"):
            tensors.norm(f"{layer}.{name}_layer_norm", width, bias=True)
        tensors.linear(f"{layer}.fc1", hidden, width, bias=True)
        tensors.linear(f"{layer}.fc2", width, hidden, bias=True)
    tensors.norm(f"{prefix}.ln_post", width, bias=True)
    tensors.linear(f"{projections}1", width, width, bias=True)
    tensors.linear(f"{projections}2", tower["output_dim"], width, bias=True)


def finish(folder, ids, files, tensors, without):
    files["generation_config.json"] = {"eos_token_id": [ids["<|endoftext|>"], ids["<|im_end|>"]]}
    for name, settings in files.items():
        (folder / name).write_text(json.dumps(settings))
    write_safetensors(folder, {name: values for name, values in tensors.items() if name not in without}, "BF16")
    return folder


def follow_script(tensors, prefix, script):
    """Silences the layers, so that each token of the script follows the one before. Of two, the first is likelier."""
    for name in tensors:
        if name.endswith(("o_proj.weight", "linear_attn.out_proj.weight", "down_proj.weight")):
            tensors[name] *= 0
    embeddings = tensors[f"{prefix}.embed_tokens.weight"]
    output = np.zeros_like(embeddings)
    for at, (before, after) in enumerate(itertools.pairwise(script)):
        output[after] += embeddings[before] * (0.97 if before in script[:at] else 1)
    return output


def write_qwen_asr(folder, converted=False, says=(), without=(), tower=TOWER):
    """In the maker's layout, or as Transformers converts it. If it `says` some tokens, it says them of any sound."""
    words = [word for word in says if word not in ("<asr_text>", "<|im_end|>")]
    ids = write_tokenizer(folder, [*QWEN_MARKS.values(), "<asr_text>", *dict.fromkeys(words)])
    text = {"vocab_size": max(ids.values()) + 4} | QWEN_TEXT | {"tie_word_embeddings": not says}
    tensors = Tensors()
    add_tower(tensors, "thinker.audio_tower", tower, "thinker.audio_tower.proj")
    add_decoder(tensors, "thinker.model", text)
    if says:
        tensors["thinker.lm_head.weight"] = follow_script(tensors, "thinker.model", [ids[t] for t in ["Ċ", *says]])

    config = {"model_type": "qwen3_asr", "architectures": ["Qwen3ASRForConditionalGeneration"]}
    token = {"audio_token_id": ids["<|audio_pad|>"]}
    files = {"tokenizer_config.json": QWEN_MARKS | {"tokenizer_class": "Qwen2Tokenizer", "pad_token": "<|endoftext|>"}}
    if converted:
        config |= token | {"audio_config": tower | {"model_type": "qwen3_asr_encoder"}, "text_config": text}
        files["processor_config.json"] = {"feature_extractor": EXTRACTOR | {"min_length": 8000, "n_window": 50}}
        (folder / "chat_template.jinja").write_text(QWEN_TEMPLATE)
        renamed = [("audio_tower.proj", "multi_modal_projector.linear_"), (".model.", ".language_model.")]
        for old, new in [*renamed, ("thinker.", "model.")]:
            tensors = {name.replace(old, new): values for name, values in tensors.items()}
    else:
        config["thinker_config"] = token | {"audio_config": tower, "text_config": text | {"rope_scaling": MROPE}}
        config["support_languages"] = ["Chinese", "English", "German", "Filipino", "Russian"]
        files["preprocessor_config.json"] = EXTRACTOR | {"feature_extractor_type": "WhisperFeatureExtractor"}
        files["chat_template.json"] = {"chat_template": QWEN_TEMPLATE}
    return finish(folder, ids, files | {"config.json": config}, tensors, without)


def write_audio8(folder, without=(), tower=TOWER, **changes):
    ids = write_tokenizer(folder, AUDIO8_MARKS)
    config = AUDIO8 | {"vocab_size": max(ids.values()) + 4, "audio_token_id": ids["<|audio|>"]}
    config |= {"qwen3_asr_audio_config": tower} | changes
    tensors, width = Tensors(), tower["output_dim"]
    add_tower(tensors, "audio_encoder", tower, "audio_encoder.proj")
    for block in (f"audio_mlp_tower.layers.{i}" for i in range(config["qwen3_asr_mlp_tower_layers"])):
        tensors.norm(f"{block}.norm", width, bias=True)
        tensors.linear(f"{block}.fc1", 4 * width, width, bias=True)
        tensors.linear(f"{block}.fc2", width, 4 * width, bias=True)
    # So small that the epsilon of the norm after the pooling counts.
    tensors.add("audio_mlp_tower.final_norm.weight", [width], 0.002, mean=0.005)
    tensors.add("audio_mlp_tower.final_norm.bias", [width], 0.001)
    tensors.norm("audio_projector.0", width, bias=True)
    tensors.linear("audio_projector.1", config["hidden_size"], width, bias=True)
    add_decoder(tensors, "language_model.model", config | {"model_type": "qwen2"})
    # They would often be the likeliest, were they not banned.
    tensors["language_model.model.embed_tokens.weight"][[ids[mark] for mark in AUDIO8_MARKS]] *= 2

    files = {
        "config.json": config,
        "tokenizer_config.json": {"tokenizer_class": "Qwen2Tokenizer"},
        "preprocessor_config.json": EXTRACTOR | {"feature_extractor_type": "WhisperFeatureExtractor"},
        "processor_config.json": {"merge_factor": 4, "audio_dtype": "bfloat16"},
    }
    return finish(folder, ids, files, tensors, without)
