"""The sizes of published checkpoints, as changes to the configs of the tests' tiny ones."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Shape:
    family: str
    job: str
    config: dict[str, Any]
    processor: dict[str, Any] = field(default_factory=dict)

    @property
    def vocabulary(self) -> int:
        return int(self.config.get("text_config", self.config)["vocab_size"])


AUDIO_TOWER = {
    "downsample_hidden_size": 480, "d_model": 896, "encoder_layers": 18, "encoder_attention_heads": 14,
    "encoder_ffn_dim": 3584, "output_dim": 1024,
}  # fmt: skip
QWEN3 = {
    "num_hidden_layers": 28, "num_attention_heads": 16, "num_key_value_heads": 8, "head_dim": 128,
    "vocab_size": 151_936, "max_position_embeddings": 65_536,
}  # fmt: skip
QWEN_TOWER = {
    "depth": 24, "hidden_size": 1024, "intermediate_size": 4096, "num_heads": 16, "num_position_embeddings": 2304,
    "out_hidden_size": 2048,
}  # fmt: skip
QWEN_VIDEO = {"size": {"shortest_edge": 4096, "longest_edge": 25_165_824}}

SHAPES = {
    "audio8-0.1b": Shape("arkasr", "transcribe", {
        "qwen3_asr_audio_config": AUDIO_TOWER, "qwen3_asr_mlp_tower_layers": 4, "num_hidden_layers": 8,
        "hidden_size": 512, "intermediate_size": 1408, "num_attention_heads": 8, "num_key_value_heads": 8,
        "vocab_size": 151_936,
    }),
    "qwen3-asr-0.6b": Shape("qwen3_asr", "transcribe", {
        "audio_config": AUDIO_TOWER, "text_config": QWEN3 | {"hidden_size": 1024, "intermediate_size": 3072},
    }),
    "qwen3-vl-2b": Shape("qwen3_vl", "caption", {
        "vision_config": QWEN_TOWER | {"deepstack_visual_indexes": [5, 11, 17]},
        "text_config": QWEN3 | {"hidden_size": 2048, "intermediate_size": 6144,
                                "rope_scaling": {"mrope_section": [24, 20, 20]}},
    }, {"video_preprocessor_config.json": QWEN_VIDEO}),
    "qwen3.5-2b": Shape("qwen3_5", "caption", {
        "vision_config": QWEN_TOWER, "tie_word_embeddings": True,
        "text_config": {
            "num_hidden_layers": 24, "layer_types": (["linear_attention"] * 3 + ["full_attention"]) * 6,
            "hidden_size": 2048, "intermediate_size": 6144, "num_attention_heads": 8, "num_key_value_heads": 2,
            "head_dim": 256, "linear_num_key_heads": 16, "linear_num_value_heads": 16, "linear_key_head_dim": 128,
            "linear_value_head_dim": 128, "vocab_size": 248_320, "max_position_embeddings": 262_144,
            "rope_parameters": {"mrope_section": [11, 11, 10], "partial_rotary_factor": 0.25},
        },
    }, {"processor_config.json": {"video_processor": QWEN_VIDEO}}),
    "gemma-4-e2b": Shape("gemma4", "caption", {
        "text_config": {
            "num_hidden_layers": 35, "layer_types": (["sliding_attention"] * 4 + ["full_attention"]) * 7,
            "num_kv_shared_layers": 20, "hidden_size": 1536, "intermediate_size": 6144, "num_attention_heads": 8,
            "num_key_value_heads": 1, "head_dim": 256, "global_head_dim": 512, "sliding_window": 512,
            "hidden_size_per_layer_input": 256, "vocab_size": 262_144, "vocab_size_per_layer_input": 262_144,
            "max_position_embeddings": 131_072, "final_logit_softcapping": 30.0,
        },
        "vision_config": {
            "num_hidden_layers": 16, "hidden_size": 768, "intermediate_size": 3072, "num_attention_heads": 12,
            "num_key_value_heads": 12, "head_dim": 64, "position_embedding_size": 10_240,
        },
        "audio_config": {
            "num_hidden_layers": 12, "hidden_size": 1024, "num_attention_heads": 8, "output_proj_dims": 1536,
            "subsampling_conv_channels": [128, 32], "attention_logit_cap": 50.0,
        },
    }),
}  # fmt: skip
