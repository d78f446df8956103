"""Writes the folder llama: tiny random models, with what transformers gives for them.

The folder is a checkpoint with tied embeddings and Llama 3's scaling, and f16.gguf is the same.
mixed.gguf is another, untied and linearly scaled, whose matrices are quantised in several formats.
logits.safetensors has the logits of both, and expected.json the first one's greedy texts.
"""

import json
from pathlib import Path
from typing import Any

import gguf
import torch
import transformers
from safetensors.torch import save_file
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

FOLDER = Path(__file__).parent / "llama"
BYTES = sorted(pre_tokenizers.ByteLevel.alphabet())
SPECIAL = ["<|end|>", "<|turn|>", "<|reply|>"]
TEMPLATE = (
    "{% for message in messages %}<|turn|>{{ message.role }}: {{ message.content }}<|end|>"
    "{% endfor %}{% if add_generation_prompt %}<|reply|>{% endif %}"
)
CONFIG: dict[str, Any] = {
    "model_type": "llama",
    "vocab_size": len(BYTES) + len(SPECIAL),
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 16,
    "max_position_embeddings": 4200,
    "rms_norm_eps": 1e-3,
    "rope_theta": 500.0,
    "eos_token_id": len(BYTES),
}
# Some pairs are left as they are, some are slowed in part, and some in full.
LLAMA3 = {
    "rope_type": "llama3",
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}
LINEAR = {"rope_type": "linear", "factor": 2.0}
MIXED = {
    "token_embd": "Q8_0",
    "blk.0.attn_v": "Q8_0",
    "blk.0.ffn_down": "Q5_0",
    "blk.1.attn_k": "F16",
    "blk.1.attn_v": "Q5_0",
    "blk.1.ffn_up": "Q8_0",
}
# Longer than one chunk of a prompt. Logits are kept for the ends.
LENGTH, KEPT = 520, 12
PROMPT, SYSTEM, TURNS, NEW_TOKENS = "The tide is", "Be brief.", ["Où est la gare ?", "Why?"], 12


def make_model(config: dict[str, Any]) -> Any:
    settings = json.loads(json.dumps(config))
    model = transformers.LlamaForCausalLM(transformers.LlamaConfig(**settings)).eval()
    for name, parameter in model.named_parameters():
        # Layers outweigh the embedding, or a tied model would only repeat its last token.
        size = 1.0 if "o_proj" in name or "down_proj" in name else 0.25
        values = torch.randn_like(parameter) * size + (parameter.ndim == 1)
        # So that bf16 and f16 hold the same numbers.
        parameter.copy_(values.bfloat16().half())
    return model


def write_folder(config: dict[str, Any], model: Any) -> Any:
    tokenizer = Tokenizer(models.BPE({token: index for index, token in enumerate(BYTES)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(SPECIAL)
    tokenizer.save(str(FOLDER / "tokenizer.json"), pretty=False)
    (FOLDER / "chat_template.jinja").write_text(TEMPLATE)
    (FOLDER / "config.json").write_text(json.dumps(config, indent=1) + "\n")
    weights = {name: value.bfloat16() for name, value in model.named_parameters()}
    save_file(weights, FOLDER / "model.safetensors")
    return transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, chat_template=TEMPLATE)


def write_gguf(name: str, model: Any, scaling: dict[str, Any], formats: dict[str, str]) -> None:
    """Leaves `model` with the values that the file holds. Most matrices' format is under ''."""
    writer = gguf.GGUFWriter(FOLDER / name, "llama")
    writer.add_context_length(CONFIG["max_position_embeddings"])
    writer.add_embedding_length(CONFIG["hidden_size"])
    writer.add_feed_forward_length(CONFIG["intermediate_size"])
    writer.add_block_count(CONFIG["num_hidden_layers"])
    writer.add_head_count(CONFIG["num_attention_heads"])
    writer.add_head_count_kv(CONFIG["num_key_value_heads"])
    writer.add_key_length(size := CONFIG["head_dim"])
    writer.add_layer_norm_rms_eps(CONFIG["rms_norm_eps"])
    writer.add_rope_freq_base(CONFIG["rope_theta"])
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("gpt-2")
    # It needs a merge, and no text of the tests has this one.
    writer.add_token_list([*BYTES, *SPECIAL[:-1], "~~"])
    writer.add_token_types([1] * len(BYTES) + [3, 3, 1])
    writer.add_token_merges(["~ ~"])
    writer.add_eos_token_id(CONFIG["eos_token_id"])
    if scaling is LINEAR:
        writer.add_rope_scaling_type(gguf.RopeScalingType.LINEAR)
        writer.add_rope_scaling_factor(scaling["factor"])
    else:
        plain = CONFIG["rope_theta"] ** -(torch.arange(0, size, 2) / size)
        writer.add_tensor("rope_freqs.weight", (plain / model.model.rotary_emb.inv_freq).numpy())

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, CONFIG["num_hidden_layers"])
    for key, parameter in model.named_parameters():
        stem = names.get_name(key.removesuffix(".weight"))
        spelling = formats.get(stem, formats[""]) if parameter.ndim == 2 else "F32"
        kind = gguf.GGMLQuantizationType[spelling]
        stored = gguf.quantize(parameter.numpy().copy(), kind)
        parameter.copy_(torch.from_numpy(gguf.dequantize(stored, kind)))
        if stem.endswith(("attn_q", "attn_k")):
            stored = stored.reshape(-1, 2, size // 2, stored.shape[1]).swapaxes(1, 2)
            stored = stored.reshape(len(parameter), -1)
        writer.add_tensor(f"{stem}.weight", stored, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def continuation(model: Any, tokenizer: Any, text: str) -> dict[str, Any]:
    prompt, tokens = tokenizer.encode(text), list[int]()
    for _ in range(NEW_TOKENS):
        best = model(torch.tensor([prompt + tokens])).logits[0, -1].topk(2)
        assert best.values[0] - best.values[1] > 0.02, "rounding could change the token"
        tokens.append(int(best.indices[0]))
    assert max(tokens) < len(BYTES) and len(set(tokens)) > NEW_TOKENS // 2
    return {"text": tokenizer.decode(tokens), "tokens": tokens}


def texts(model: Any, tokenizer: Any) -> dict[str, Any]:
    messages, replies = [{"role": "system", "content": SYSTEM}], []
    for turn in TURNS:
        messages.append({"role": "user", "content": turn})
        chat = tokenizer.apply_chat_template(messages, add_generation_prompt=True, tokenize=False)
        replies.append(continuation(model, tokenizer, chat))
        messages.append({"role": "assistant", "content": replies[-1]["text"]})
    raw = continuation(model, tokenizer, PROMPT)
    return {"prompt": PROMPT, "raw": raw, "system": SYSTEM, "turns": TURNS, "replies": replies}


def main() -> None:
    torch.manual_seed(9)
    torch.set_grad_enabled(False)
    FOLDER.mkdir(exist_ok=True)
    config = CONFIG | {"tie_word_embeddings": True, "rope_scaling": LLAMA3}
    tied, mixed = make_model(config), make_model(CONFIG | {"rope_scaling": LINEAR})
    expected = texts(tied, write_folder(config, tied))
    (FOLDER / "expected.json").write_text(json.dumps(expected) + "\n")
    write_gguf("f16.gguf", tied, LLAMA3, {"": "F16"})
    write_gguf("mixed.gguf", mixed, LINEAR, {"": "Q4_0"} | MIXED)

    tokens = torch.randint(CONFIG["vocab_size"], (LENGTH,))
    stored = {"tokens": tokens.to(torch.uint32)}
    for name, model in {"tied": tied, "mixed": mixed}.items():
        logits = model(tokens[None]).logits[0]
        stored |= {f"{name}.first": logits[:KEPT].clone(), f"{name}.last": logits[-KEPT:].clone()}
    # A test scales the residual stream by 8,192, to take it past what an f16 holds.
    assert tied(tokens[None, :KEPT], output_hidden_states=True).hidden_states[1].abs().max() > 16
    save_file(stored, FOLDER / "logits.safetensors")


if __name__ == "__main__":
    main()
