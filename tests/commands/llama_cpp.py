"""llama.cpp's server, and a tiny model with random weights for it to serve."""

import os
from pathlib import Path

import gguf

from decoders import Tensors

PROGRAMS = Path(__file__).resolve().parents[2] / ".env-servers/bin"
WIDTH = 32
TEMPLATE = "{% for m in messages %}{{ m.role }}: {{ m.content }}\n{% endfor %}assistant:"


def with_llama_server():
    """Variables under which `--launch llama.cpp` finds it."""
    assert (PROGRAMS / "llama-server").is_file(), "llama-server is missing. Run make test."
    return {"PATH": f"{os.environ['PATH']}{os.pathsep}{PROGRAMS}"}


def finish(writer, tensors):
    for name, values in tensors.items():
        writer.add_tensor(name, values.astype("f4"))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def write_model(path):
    """It writes only printable ASCII, and never ends by itself."""
    unwritten = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))]
    kinds = [gguf.TokenType.UNKNOWN, *[gguf.TokenType.CONTROL] * 2, *[gguf.TokenType.BYTE] * 256]
    tokens = [*unwritten, "▁", *map(chr, range(33, 127))]
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_context_length(4096)
    writer.add_embedding_length(WIDTH)
    writer.add_feed_forward_length(WIDTH)
    writer.add_block_count(1)
    writer.add_head_count(1)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_tokenizer_model("llama")
    writer.add_token_list(tokens)
    writer.add_token_scores([0.0] * len(tokens))
    writer.add_token_types(kinds + [gguf.TokenType.NORMAL] * (len(tokens) - len(kinds)))
    writer.add_chat_template(TEMPLATE)

    tensors = Tensors()
    for name in ("token_embd", "output"):
        tensors.linear(name, len(tokens), WIDTH, gain=2)
    tensors["output.weight"][: len(unwritten)] = 0
    for name in ("output_norm", "blk.0.attn_norm", "blk.0.ffn_norm"):
        tensors.norm(name, WIDTH)
    for name in ("attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"):
        tensors.linear(f"blk.0.{name}", WIDTH, WIDTH, gain=2)
    finish(writer, tensors)
    return path


def write_projector(path):
    """Gemma 3's kind of tower, for --mmproj. An image becomes four tokens."""
    writer = gguf.GGUFWriter(path, "clip")
    writer.add_clip_has_vision_encoder(True)
    writer.add_clip_projector_type("gemma3")
    writer.add_vision_projector_scale_factor(2)
    writer.add_vision_image_size(64)
    writer.add_vision_patch_size(16)
    writer.add_vision_embedding_length(WIDTH)
    writer.add_vision_feed_forward_length(2 * WIDTH)
    writer.add_vision_projection_dim(WIDTH)
    writer.add_vision_block_count(1)
    writer.add_vision_head_count(1)
    writer.add_vision_attention_layernorm_eps(1e-6)
    writer.add_vision_image_mean([0.5] * 3)
    writer.add_vision_image_std([0.5] * 3)

    tensors = Tensors()
    tensors.linear("v.patch_embd", WIDTH, 3, 16, 16, bias=True)
    tensors.linear("v.position_embd", 16, WIDTH)
    for name in ("v.post_ln", "v.blk.0.ln1", "v.blk.0.ln2"):
        tensors.norm(name, WIDTH, bias=True)
    for name in ("attn_q", "attn_k", "attn_v", "attn_out"):
        tensors.linear(f"v.blk.0.{name}", WIDTH, WIDTH, bias=True)
    tensors.linear("v.blk.0.ffn_up", 2 * WIDTH, WIDTH, bias=True)
    tensors.linear("v.blk.0.ffn_down", WIDTH, 2 * WIDTH, bias=True)
    tensors.norm("mm.soft_emb_norm", WIDTH)
    tensors.linear("mm.input_projection", WIDTH, WIDTH)
    finish(writer, tensors)
    return path
