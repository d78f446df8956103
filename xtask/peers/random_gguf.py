"""Writes a Llama with random weights as a GGUF."""

from pathlib import Path
from typing import Any

import gguf
import numpy as np

# A matrix repeats after this many rows, as quantising a whole one in NumPy takes many seconds.
PERIOD = 251


def write(path: Path, config: dict[str, Any], kind_name: str) -> None:
    """The embeddings are tied, and every matrix has the GGML type of this name, such as `q4_0`."""
    width, inner = config["hidden_size"], config["intermediate_size"]
    heads, kv_heads = config["num_attention_heads"], config["num_key_value_heads"]
    layers, vocabulary = config["num_hidden_layers"], config["vocab_size"]
    kind, random = gguf.GGMLQuantizationType[kind_name.upper()], np.random.default_rng(1)

    writer = gguf.GGUFWriter(path, "llama")
    writer.add_tokenizer_model("none")
    writer.add_vocab_size(vocabulary)
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_block_count(layers)
    writer.add_embedding_length(width)
    writer.add_feed_forward_length(inner)
    writer.add_head_count(heads)
    writer.add_head_count_kv(kv_heads)
    writer.add_rope_dimension_count(width // heads)
    writer.add_layer_norm_rms_eps(1e-6)

    def add_matrix(name: str, rows: int, columns: int) -> None:
        values = random.normal(scale=columns**-0.5, size=(PERIOD, columns)).astype(np.float32)
        stored = gguf.quantize(values, kind)[np.arange(rows) % PERIOD]
        writer.add_tensor(f"{name}.weight", stored, raw_dtype=kind)

    def add_norm(name: str) -> None:
        writer.add_tensor(f"{name}.weight", np.ones(width, np.float32))

    add_matrix("token_embd", vocabulary, width)
    for block in (f"blk.{index}" for index in range(layers)):
        add_norm(f"{block}.attn_norm")
        add_matrix(f"{block}.attn_q", width, width)
        add_matrix(f"{block}.attn_k", width // heads * kv_heads, width)
        add_matrix(f"{block}.attn_v", width // heads * kv_heads, width)
        add_matrix(f"{block}.attn_output", width, width)
        add_norm(f"{block}.ffn_norm")
        add_matrix(f"{block}.ffn_gate", inner, width)
        add_matrix(f"{block}.ffn_up", inner, width)
        add_matrix(f"{block}.ffn_down", width, inner)
    add_norm("output_norm")

    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
