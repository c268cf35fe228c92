"""Tiny Qwen3.5 and Qwen3-VL with random weights, in the layouts of the published ones.

tests/expected/make_qwen.py runs the same folders in Transformers, so run it again after any change here.
"""

import json

from random_weights import write_safetensors
from speech_decoders import follow_script

from decoders import DATA, Tensors, add_decoder

MARKS = ["<|vision_start|>", "<|vision_end|>", "<|image_pad|>", "<|video_pad|>"]
MARLIN = {"architectures": ["MarlinForConditionalGeneration"]}
TEXT = {"max_position_embeddings": 4096, "hidden_act": "silu", "rms_norm_eps": 1e-6, "attention_bias": False}
TEXT |= {"hidden_size": 80, "intermediate_size": 112, "num_attention_heads": 4, "num_key_value_heads": 2}
TEXT |= {"head_dim": 32, "vocab_size": 616}
ROPE = {"rope_type": "default", "mrope_interleaved": True}
TOWER = {"hidden_act": "gelu_pytorch_tanh", "in_channels": 3, "intermediate_size": 80, "num_position_embeddings": 25}
TOWER |= {"out_hidden_size": 80, "patch_size": 16, "spatial_merge_size": 2, "temporal_patch_size": 2, "num_heads": 2}
HYBRID = TEXT | {
    "model_type": "qwen3_5_text", "num_hidden_layers": 5, "attn_output_gate": True, "mlp_only_layers": [],
    "layer_types": [f"{kind}_attention" for kind in ("linear", "full", "linear", "linear", "full")],
    "linear_conv_kernel_dim": 4, "linear_num_key_heads": 2, "linear_num_value_heads": 4, "linear_key_head_dim": 32,
    "linear_value_head_dim": 80,
    "rope_parameters": ROPE | {"mrope_section": [3, 3, 2], "partial_rotary_factor": 0.5, "rope_theta": 200},
}  # fmt: skip
CONFIGS = {
    # Its tower's heads have to be padded, as those of the larger checkpoints do.
    "qwen3_5": {
        "text_config": HYBRID, "tie_word_embeddings": False,
        "vision_config": TOWER | {"model_type": "qwen3_5", "depth": 2, "hidden_size": 48,
                                  "deepstack_visual_indexes": []},
    },
    "qwen3_vl": {
        "text_config": TEXT | {"model_type": "qwen3_vl_text", "num_hidden_layers": 3, "rope_theta": 500,
                               "rope_scaling": ROPE | {"mrope_section": [6, 5, 5]}, "tie_word_embeddings": True},
        "vision_config": TOWER | {"model_type": "qwen3_vl", "depth": 3, "hidden_size": 64,
                                  "deepstack_visual_indexes": [0, 1]},
        "tie_word_embeddings": True,
    },
    "qwen3_5_text": HYBRID | {"tie_word_embeddings": True},
}  # fmt: skip
PROCESSOR = {"patch_size": 16, "temporal_patch_size": 2, "merge_size": 2, "processor_class": "Qwen3VLProcessor"}
PROCESSOR |= {"image_mean": [0.4, 0.5, 0.6], "image_std": [0.5, 0.3, 0.4]}
# The least and most pixels of a still, and of a video. decoders.frames() are enlarged by some and reduced by others.
PIXELS = {"qwen3_5": [(260_000, 1 << 24), (4096, 40_000)], "qwen3_vl": [(1024, 5000), (150_000, 25_165_824)]}

TURNS = """{%- macro spell(content) %}
  {%- if content is string %}{{ content }}{% else %}
    {%- for part in content %}
      {%- if part.type != 'text' %}{% if add_vision_id %}Picture: {% endif %}{% endif %}
      {%- if part.type == 'image' %}<|vision_start|><|image_pad|><|vision_end|>
      {%- elif part.type == 'video' %}<|vision_start|><|video_pad|><|vision_end|>
      {%- else %}{{ part.text }}{% endif %}
    {%- endfor %}
  {%- endif %}
{%- endmacro %}
{%- for turn in messages %}
  {%- set words = WORDS %}
  {{- '<|im_start|>' + turn.role + '\\n' + words + '<|im_end|>\\n' }}
{%- endfor %}
{%- if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}OPENING{% endif %}"""
HYBRID_TURNS = TURNS.replace("WORDS", "spell(turn.content).split('</think>')[-1]|trim")
BEGUN, EMPTY = r"{{ '<think>\n' }}", r"{{ '<think>\n\n</think>\n\n' }}"
SWITCH = "{%% if enable_thinking is %s %%}%s{%% else %%}%s{%% endif %%}"
# Qwen3.5 up to 2B reasons only on request, and the larger ones unless they are told not to.
TEMPLATES = {
    "qwen3_5": HYBRID_TURNS.replace("OPENING", SWITCH % ("true", BEGUN, EMPTY)),
    "qwen3_5_text": HYBRID_TURNS.replace("OPENING", SWITCH % ("false", EMPTY, BEGUN)),
    "qwen3_vl": TURNS.replace("WORDS", "spell(turn.content)").replace("OPENING", ""),
}


def add_hybrid(tensors, prefix, config):
    add_decoder(tensors, prefix, config | {"model_type": "qwen3"})
    for name in [name for name in tensors if name.endswith("norm.weight")]:
        tensors[name] -= 1
    width, heads = config["hidden_size"], config["linear_num_value_heads"]
    values = heads * config["linear_value_head_dim"]
    channels = 2 * config["linear_num_key_heads"] * config["linear_key_head_dim"] + values
    for index, kind in enumerate(config["layer_types"]):
        layer = f"{prefix}.layers.{index}"
        if kind == "full_attention":
            tensors.linear(f"{layer}.self_attn.q_proj", 2 * config["num_attention_heads"] * config["head_dim"], width)
            tensors[f"{layer}.self_attn.o_proj.weight"] *= 4
            continue
        for name in [name for name in tensors if name.startswith(f"{layer}.self_attn")]:
            del tensors[name]
        mixer = f"{layer}.linear_attn"
        for name, outputs in {"qkv": channels, "z": values, "b": heads, "a": heads}.items():
            tensors.linear(f"{mixer}.in_proj_{name}", outputs, width)
        tensors.linear(f"{mixer}.conv1d", channels, 1, config["linear_conv_kernel_dim"])
        tensors.add(f"{mixer}.A_log", [heads], 2, mean=-3)  # so that some heads remember hundreds of tokens
        tensors.add(f"{mixer}.dt_bias", [heads], 1)
        tensors.norm(f"{mixer}.norm", config["linear_value_head_dim"])
        tensors.linear(f"{mixer}.out_proj", width, values)


def add_tower(tensors, tower):
    prefix, width, patch = "model.visual", tower["hidden_size"], tower["patch_size"]
    tensors.linear(f"{prefix}.patch_embed.proj", width, 3, 2, patch, patch, bias=True)
    tensors.add(f"{prefix}.pos_embed.weight", [tower["num_position_embeddings"], width], 0.5)
    for block in (f"{prefix}.blocks.{i}" for i in range(tower["depth"])):
        for name in "12":
            tensors.norm(f"{block}.norm{name}", width, bias=True)
        tensors.linear(f"{block}.attn.qkv", 3 * width, width, gain=1.5, bias=True)
        tensors.linear(f"{block}.attn.proj", width, width, bias=True)
        tensors.linear(f"{block}.mlp.linear_fc1", tower["intermediate_size"], width, bias=True)
        tensors.linear(f"{block}.mlp.linear_fc2", width, tower["intermediate_size"], bias=True)
    deep = [f"deepstack_merger_list.{i}" for i in range(len(tower["deepstack_visual_indexes"]))]
    for merger in ["merger", *deep]:
        tensors.norm(f"{prefix}.{merger}.norm", 4 * width if merger in deep else width, bias=True)
        tensors.linear(f"{prefix}.{merger}.linear_fc1", 4 * width, 4 * width, bias=True)
        tensors.linear(f"{prefix}.{merger}.linear_fc2", tower["out_hidden_size"], 4 * width, bias=True)


def processor_files(family):
    stills, video = (PROCESSOR | {"size": {"shortest_edge": a, "longest_edge": b}} for a, b in PIXELS[family])
    stills["image_processor_type"] = "Qwen2VLImageProcessorFast"
    video["video_processor_type"] = "Qwen3VLVideoProcessor"
    if family == "qwen3_vl":
        return {"preprocessor_config.json": stills, "video_preprocessor_config.json": video}
    # As Marlin-2B has them.
    both = {"image_processor": stills, "video_processor": video, "processor_class": "Qwen3VLProcessor"}
    return {"preprocessor_config.json": stills, "processor_config.json": both}


def merged(settings, changes):
    both = [key for key in changes if isinstance(settings.get(key), dict)]
    return settings | changes | {key: merged(settings[key], changes[key]) for key in both}


def write_qwen(folder, family, without=(), video=None, says=(), renamed=(), **changes):
    """`without` names tensors to leave out. `changes` go into config.json, and `video` into that processor's config.

    It `says` those tokens to anything. `renamed` has pairs of old and new parts of tensors' names.
    """
    tokenizer = json.loads((DATA / "qwen/tokenizer.json").read_bytes())
    added = tokenizer["added_tokens"]
    added += [added[0] | {"id": added[-1]["id"] + 1 + at, "content": mark} for at, mark in enumerate(MARKS)]
    ids = {token["content"]: token["id"] for token in added}
    config = CONFIGS[family] | {"model_type": family}
    files = {
        "tokenizer.json": tokenizer,
        "tokenizer_config.json": {"tokenizer_class": "PreTrainedTokenizerFast", "eos_token": "<|im_end|>"},
        "generation_config.json": {"eos_token_id": [ids["<|endoftext|>"], ids["<|im_end|>"]]},
    }

    tensors = Tensors()
    text, prefix = config.get("text_config", config), "model" if family == "qwen3_5_text" else "model.language_model"
    if family == "qwen3_vl":
        add_decoder(tensors, prefix, text | {"model_type": "qwen3"})
    else:
        add_hybrid(tensors, prefix, text)
    if "vision_config" in config:
        add_tower(tensors, config["vision_config"])
        names = ("vision_start", "vision_end", "image", "video")
        config |= {f"{name}_token_id": ids[mark] for name, mark in zip(names, MARKS, strict=True)}
        files |= processor_files(family)
        processor = files.get("video_preprocessor_config.json") or files["processor_config.json"]["video_processor"]
        processor |= video or {}
    if not config["tie_word_embeddings"]:
        tensors.linear("lm_head", text["vocab_size"], text["hidden_size"], gain=2.5)
    # So that gibberish is never taken for reasoning.
    tensors.get("lm_head.weight", tensors[f"{prefix}.embed_tokens.weight"])[[ids["<think>"], ids["</think>"]]] *= 0.1
    if says:
        ids |= tokenizer["model"]["vocab"]
        tensors["lm_head.weight"] = follow_script(tensors, prefix, [ids[token] for token in ["ĊĊ", *says]])
    for old, new in renamed:
        tensors = {name.replace(old, new): values for name, values in tensors.items()}

    folder.mkdir(parents=True)
    if family == "qwen3_vl":
        files["chat_template.json"] = {"chat_template": TEMPLATES[family]}
    else:
        (folder / "chat_template.jinja").write_text(TEMPLATES[family])
    for name, settings in (files | {"config.json": merged(config, changes)}).items():
        (folder / name).write_text(json.dumps(settings))
    write_safetensors(folder, {name: values for name, values in tensors.items() if name not in without}, "BF16")
    return folder
