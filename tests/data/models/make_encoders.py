"""Writes bert and modernbert: tiny random models, with what transformers gives for them.

Each has an expected.json of texts, their tokens and every token's last hidden state.
"""

import json
import string
from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors.torch import save_file
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors

HERE = Path(__file__).parent
WORDS = ["the", "cat", "tide", "is", "high"]
TOKENS = [
    *["[PAD]", "[UNK]", "[CLS]", "[SEP]", "."],
    *WORDS,
    *string.ascii_lowercase,
    *(f"##{letter}" for letter in string.ascii_lowercase),
]
# Out of order by length, with one past tokenizer.json's own limit and several windows long.
TEXTS = ["The tide is high.", "Quick brown foxes jump over the cat.", "", "cat 駅"]
SIZES = {
    "vocab_size": len(TOKENS),
    "hidden_size": 32,
    "num_attention_heads": 2,
    "intermediate_size": 40,
    "max_position_embeddings": 48,
    "pad_token_id": 0,
}


def make_tokenizer() -> Any:
    vocabulary = {token: index for index, token in enumerate(TOKENS)}
    tokenizer = Tokenizer(models.WordPiece(vocabulary, unk_token="[UNK]"))
    tokenizer.normalizer = normalizers.BertNormalizer()
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.add_special_tokens(TOKENS[:4])
    tokenizer.post_processor = processors.TemplateProcessing(
        single="[CLS] $A [SEP]", special_tokens=[("[CLS]", 2), ("[SEP]", 3)]
    )
    return tokenizer


def randomise(model: Any) -> None:
    """A new model has biases of 0 and norms of 1, which would hide their being left out."""
    for name, parameter in model.named_parameters():
        values = torch.randn_like(parameter) * (0.2 if parameter.ndim == 2 else 0.3)
        is_gain = "norm.weight" in name.lower()
        # Stored as f16, so that both dtypes load the same numbers.
        parameter.copy_((values + is_gain).half())


def write(name: str, config: Any, model: Any, prefix: str) -> None:
    folder, tokenizer = HERE / name, make_tokenizer()
    folder.mkdir(exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config, indent=1) + "\n")
    weights = {prefix + key: value.half() for key, value in model.state_dict().items()}
    save_file(weights, folder / "model.safetensors")

    cases = []
    for text in TEXTS:
        tokens = tokenizer.encode(text).ids
        states = model(input_ids=torch.tensor([tokens])).last_hidden_state.flatten().tolist()
        cases.append({"text": text, "tokens": tokens, "states": [round(x, 6) for x in states]})
    (folder / "expected.json").write_text(json.dumps(cases) + "\n")

    # As MiniLM's has them. Neither may take effect.
    tokenizer.enable_padding(length=12)
    tokenizer.enable_truncation(12)
    tokenizer.save(str(folder / "tokenizer.json"), pretty=False)


def build(config: Any, **options: Any) -> Any:
    settings = transformers.AutoConfig.for_model(**config)
    model = transformers.AutoModel.from_config(settings, attn_implementation="eager", **options)
    randomise(model)
    return model.eval()


def main() -> None:
    torch.manual_seed(1)
    torch.set_grad_enabled(False)
    bert = {"model_type": "bert", **SIZES, "num_hidden_layers": 2}
    write("bert", bert, build(bert, add_pooling_layer=False), "")

    modern = {
        "model_type": "modernbert",
        **SIZES,
        "num_hidden_layers": 4,
        "position_embedding_type": "absolute",
        "local_attention": 8,
        "global_attn_every_n_layers": 3,
        "global_rope_theta": 900.0,
        "local_rope_theta": 50.0,
        **dict.fromkeys(["attention_bias", "mlp_bias", "norm_bias"], True),
        **dict.fromkeys(["bos_token_id", "cls_token_id"], 2),
        **dict.fromkeys(["eos_token_id", "sep_token_id"], 3),
    }
    write("modernbert", modern, build(modern), "model.")


if __name__ == "__main__":
    main()
