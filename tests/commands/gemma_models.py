"""A tiny Gemma 4 with random weights, in the layout of the published E2B.

tests/expected/make_gemma.py runs the same folders in Transformers, so run it again after any change here.
"""

import itertools
import json
import shutil

import numpy as np
from qwen_models import merged
from random_weights import write_safetensors

from decoders import DATA, Tensors

VOCABULARY = json.loads((DATA / "gemma/tokenizer.json").read_bytes())["model"]["vocab"]
MARKS = {"boi": "<|image>", "image": "<|image|>", "eoi": "<image|>", "boa": "<|audio>", "audio": "<|audio|>"}
MARKS |= {"eoa": "<audio|>"}
TEXT = {
    "model_type": "gemma4_text", "hidden_size": 80, "intermediate_size": 96, "hidden_size_per_layer_input": 16,
    "num_hidden_layers": 8, "num_kv_shared_layers": 3, "use_double_wide_mlp": True, "sliding_window": 21,
    "layer_types": ["full_attention" if layer % 3 == 1 else "sliding_attention" for layer in range(8)],
    "num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 16, "global_head_dim": 32,
    "vocab_size": len(VOCABULARY), "vocab_size_per_layer_input": len(VOCABULARY), "max_position_embeddings": 4096,
    "hidden_activation": "gelu_pytorch_tanh", "final_logit_softcapping": 8.0, "rms_norm_eps": 1e-6,
    "attention_k_eq_v": False, "enable_moe_block": False, "use_bidirectional_attention": None, "pad_token_id": 0,
    "rope_parameters": {
        "full_attention": {"rope_type": "proportional", "partial_rotary_factor": 0.25, "rope_theta": 900.0},
        "sliding_attention": {"rope_type": "default", "rope_theta": 200.0},
    },
}  # fmt: skip
CONFIG = {
    "model_type": "gemma4", "text_config": TEXT, "tie_word_embeddings": True,
    "vision_config": {
        "model_type": "gemma4_vision", "hidden_size": 48, "intermediate_size": 80, "num_hidden_layers": 2,
        "num_attention_heads": 2, "num_key_value_heads": 2, "head_dim": 32, "patch_size": 16, "pooling_kernel_size": 3,
        "position_embedding_size": 900, "use_clipped_linears": True, "standardize": False,
        "rope_parameters": {"rope_type": "default", "rope_theta": 100.0},
    },
    "audio_config": {
        "model_type": "gemma4_audio", "hidden_size": 64, "num_attention_heads": 2, "num_hidden_layers": 2,
        "subsampling_conv_channels": [128, 16], "output_proj_dims": 48, "conv_kernel_size": 5, "residual_weight": 0.5,
        "attention_chunk_size": 12, "attention_context_left": 13, "attention_context_right": 0,
        "attention_logit_cap": 5.0, "gradient_clipping": 1e10, "use_clipped_linears": True,
    },
    **{f"{name}_token_id": VOCABULARY[mark] for name, mark in (MARKS | {"video": "<|video|>"}).items()},
    "eoa_token_index": VOCABULARY["<audio|>"],
}  # fmt: skip
PICTURES = {"patch_size": 16, "pooling_kernel_size": 3, "resample": 3, "rescale_factor": 1 / 255}
PICTURES |= {"image_mean": [0.0] * 3, "image_std": [1.0] * 3}
PROCESSOR = {
    "processor_class": "Gemma4Processor",
    "image_processor": PICTURES | {"image_processor_type": "Gemma4ImageProcessor", "max_soft_tokens": 280,
                                   "do_normalize": False},
    "video_processor": PICTURES | {"video_processor_type": "Gemma4VideoProcessor", "max_soft_tokens": 70,
                                   "do_normalize": True, "num_frames": 32},
    "feature_extractor": {"feature_extractor_type": "Gemma4AudioFeatureExtractor", "feature_size": 128,
                          "sampling_rate": 16_000, "frame_length": 320, "hop_length": 160, "mel_floor": 0.001,
                          "fft_overdrive": False, "per_bin_mean": None, "dither": 0.0},
}  # fmt: skip
# As Transformers 5 saves the decoder by itself.
ALONE = {key: value for key, value in TEXT.items() if key != "global_head_dim"} | {"tie_word_embeddings": False}
ALONE |= {"per_layer_config": {f"{layer}": {"head_dim": 32} for layer in (1, 4, 7)}}
BLOCK_NORMS = ["input", "post_attention", "pre_feedforward", "post_feedforward"]


def add_decoder(tensors, prefix, config):
    width, own, layers = config["hidden_size"], config["hidden_size_per_layer_input"], config["num_hidden_layers"]
    tensors.linear(f"{prefix}.embed_tokens", config["vocab_size"], width, gain=2.5)
    tensors.add(f"{prefix}.embed_tokens_per_layer.weight", [config["vocab_size"], layers * own], own**-0.5)
    tensors.linear(f"{prefix}.per_layer_model_projection", layers * own, width)
    tensors.norm(f"{prefix}.per_layer_projection_norm", own)
    tensors.norm(f"{prefix}.norm", width)
    for index, kind in enumerate(config["layer_types"]):
        layer = f"{prefix}.layers.{index}"
        head = config["global_head_dim" if kind == "full_attention" else "head_dim"]
        shares = index >= layers - config["num_kv_shared_layers"]
        for name in BLOCK_NORMS:
            tensors.norm(f"{layer}.{name}_layernorm", width)
        tensors.linear(f"{layer}.self_attn.q_proj", config["num_attention_heads"] * head, width)
        tensors.add(f"{layer}.self_attn.q_norm.weight", [head], 0.1, mean=1.5 * head**-0.5)
        if not shares:
            tensors.norm(f"{layer}.self_attn.k_norm", head)
            for name in "kv":
                tensors.linear(f"{layer}.self_attn.{name}_proj", config["num_key_value_heads"] * head, width)
        tensors.linear(f"{layer}.self_attn.o_proj", width, config["num_attention_heads"] * head)
        hidden = config["intermediate_size"] * (2 if shares else 1)
        for name, shape in {"gate": (hidden, width), "up": (hidden, width), "down": (width, hidden)}.items():
            tensors.linear(f"{layer}.mlp.{name}_proj", *shape)
        tensors.linear(f"{layer}.per_layer_input_gate", own, width)
        tensors.linear(f"{layer}.per_layer_projection", width, own)
        tensors.norm(f"{layer}.post_per_layer_input_norm", width)
        tensors.add(f"{layer}.layer_scalar", [1], 0.1, mean=0.75)


def add_clipped(tensors, name, outputs, inputs):
    """Its bounds are often reached, but for an MLP's, which has one that is infinite."""
    tensors.linear(f"{name}.linear", outputs, inputs)
    owner = name.replace("up_proj", "gate_proj")
    for bound, value in {"input_min": -1.8, "input_max": 2, "output_min": -1.7, "output_max": 1.6}.items():
        tensors.add(f"{owner}.{bound}", [1], 0.2, mean=value)
        tensors[f"{name}.{bound}"] = tensors[f"{owner}.{bound}"] = tensors[f"{owner}.{bound}"].reshape(())
    if name.endswith(("down_proj", "ffw_layer_2")):
        tensors[f"{name}.output_max"] = np.array(np.inf)


def add_vision(tensors, config):
    prefix, width, hidden = "model.vision_tower", config["hidden_size"], config["intermediate_size"]
    inner = config["num_attention_heads"] * config["head_dim"]
    tensors.linear(f"{prefix}.patch_embedder.input_proj", width, 3 * config["patch_size"] ** 2, gain=2)
    tensors.add(f"{prefix}.patch_embedder.position_embedding_table", [2, config["position_embedding_size"], width], 0.5)
    for layer in (f"{prefix}.encoder.layers.{i}" for i in range(config["num_hidden_layers"])):
        for name in BLOCK_NORMS:
            tensors.norm(f"{layer}.{name}_layernorm", width)
        for name in "qk":
            tensors.add(f"{layer}.self_attn.{name}_norm.weight", [config["head_dim"]], 0.2, mean=0.7)
        for name, shape in {"q": (inner, width), "k": (inner, width), "v": (inner, width), "o": (width, inner)}.items():
            add_clipped(tensors, f"{layer}.self_attn.{name}_proj", *shape)
        for name, shape in {"gate": (hidden, width), "up": (hidden, width), "down": (width, hidden)}.items():
            add_clipped(tensors, f"{layer}.mlp.{name}_proj", *shape)
    tensors.linear("model.embed_vision.embedding_projection", TEXT["hidden_size"], width, gain=2)


def add_audio(tensors, config):
    prefix, width = "model.audio_tower", config["hidden_size"]
    channels = [1, *config["subsampling_conv_channels"]]
    for index, (inputs, outputs) in enumerate(itertools.pairwise(channels)):
        tensors.linear(f"{prefix}.subsample_conv_projection.layer{index}.conv", outputs, inputs, 3, 3)
        tensors.norm(f"{prefix}.subsample_conv_projection.layer{index}.norm", outputs)
    tensors.linear(f"{prefix}.subsample_conv_projection.input_proj_linear", width, 32 * channels[-1], gain=2)
    for layer in (f"{prefix}.layers.{i}" for i in range(config["num_hidden_layers"])):
        for name in ("norm_pre_attn", "norm_post_attn", "norm_out", "lconv1d.pre_layer_norm", "lconv1d.conv_norm"):
            tensors.norm(f"{layer}.{name}", width)
        for mlp in (f"{layer}.feed_forward{n}" for n in (1, 2)):
            tensors.norm(f"{mlp}.pre_layer_norm", width)
            tensors.norm(f"{mlp}.post_layer_norm", width)
            add_clipped(tensors, f"{mlp}.ffw_layer_1", 4 * width, width)
            add_clipped(tensors, f"{mlp}.ffw_layer_2", width, 4 * width)
        for name in ("q_proj", "k_proj", "v_proj", "post"):
            add_clipped(tensors, f"{layer}.self_attn.{name}", width, width)
        tensors.linear(f"{layer}.self_attn.relative_k_proj", width, width, gain=3)
        tensors.add(f"{layer}.self_attn.per_dim_scale", [width // config["num_attention_heads"]], 1)
        add_clipped(tensors, f"{layer}.lconv1d.linear_start", 2 * width, width)
        add_clipped(tensors, f"{layer}.lconv1d.linear_end", width, width)
        tensors.linear(f"{layer}.lconv1d.depthwise_conv1d", width, 1, config["conv_kernel_size"])
    tensors.linear(f"{prefix}.output_proj", config["output_proj_dims"], width, bias=True)
    tensors.linear("model.embed_audio.embedding_projection", TEXT["hidden_size"], config["output_proj_dims"], gain=2)


def recite(tensors, tokens):
    """Makes each of these tokens certain after the one before it."""
    for name in tensors:
        if ".post_" in name:
            tensors[name] *= 0
    for before, after in itertools.pairwise(VOCABULARY[token] for token in tokens):
        tensors["lm_head.weight"][after] = tensors["model.embed_tokens.weight"][before]


def write_gemma(folder, alone=False, script=(), tensors=None, processor=None, **changes):
    """`alone` leaves out the towers, and only such a model can recite a `script`. In `tensors`, None leaves one out."""
    made = Tensors()
    prefix = "model" if alone else "model.language_model"
    add_decoder(made, prefix, TEXT)
    if alone:
        made.linear("lm_head", TEXT["vocab_size"], TEXT["hidden_size"], gain=2.5)
    else:
        add_vision(made, CONFIG["vision_config"])
        add_audio(made, CONFIG["audio_config"])
    # So that gibberish is never taken for reasoning, and does not end early.
    quiet = [VOCABULARY[mark] for mark in ("<|channel>", "<channel|>", "<turn|>", "<eos>")]
    made.get("lm_head.weight", made[f"{prefix}.embed_tokens.weight"])[quiet] *= 0.1
    if script:
        recite(made, script)

    folder.mkdir(parents=True)
    shutil.copy(DATA / "gemma/tokenizer.json", folder)
    shutil.copy(DATA / "gemma/latest.jinja", folder / "chat_template.jinja")
    named = {f"{name}_token": mark for name, mark in MARKS.items()}
    files = {
        "config.json": merged(ALONE if alone else CONFIG, changes),
        "generation_config.json": {"eos_token_id": [VOCABULARY["<eos>"], VOCABULARY["<turn|>"]], "pad_token_id": 0},
        "tokenizer_config.json": {"tokenizer_class": "GemmaTokenizer", "bos_token": "<bos>", **named},
    }
    if not alone:
        files["processor_config.json"] = merged(PROCESSOR, processor or {})
    for name, settings in files.items():
        (folder / name).write_text(json.dumps(settings))
    kept = {name: np.asarray(values) for name, values in (made | (tensors or {})).items() if values is not None}
    write_safetensors(folder, kept, "BF16")
    return folder
