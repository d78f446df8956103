"""Writes vocabularies.json: tiny GGUF vocabularies, and what llama.cpp makes of some texts.

Usage: make_vocabularies.py PATH_OF_LLAMA_TOKENIZE
"""

import io
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import gguf
import sentencepiece
from tokenizers import Tokenizer, models, pre_tokenizers, trainers

TEXTS = [
    "The tide's high at 1234567 o'clock, and WE'LL sail.",
    " a  lane   folds\tinto 2048 rows \n\n(rows)fold!\r\n",
    "Où est la gare ? 駅はどこですか 🌊",
    "<s>the tide</s> the lane<s>",
]
# The last characters are left out, so that they must go by their bytes.
CORPUS = [TEXTS[0], TEXTS[1], TEXTS[2][:17], "the lanes and the tides fold at 12 or 345"] * 3
CONTROL = ["<s>", "</s>"]


def byte_level() -> dict[str, Any]:
    """Trained with no splitting, so that only the pre-tokenizer keeps its merges inside words."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        vocab_size=340, special_tokens=CONTROL, initial_alphabet=alphabet, max_token_length=5
    )
    tokenizer.train_from_iterator(CORPUS, trainer)
    model = json.loads(tokenizer.to_str())["model"]
    # No merge makes it, so only a tokenizer that looks up whole words first can give it.
    tokens = [*sorted(model["vocab"], key=model["vocab"].get), "Ġsail"]
    return {
        "model": "gpt2",
        "tokens": tokens,
        "token_type": [3 if token in CONTROL else 1 for token in tokens],
        "merges": [" ".join(merge) for merge in model["merges"]],
    }


def sentence_piece() -> dict[str, Any]:
    trained = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(CORPUS),
        model_writer=trained,
        model_type="bpe",
        vocab_size=360,
        byte_fallback=True,
        bos_id=0,
        eos_id=1,
        unk_id=2,
        minloglevel=2,
    )
    model = sentencepiece.SentencePieceProcessor(model_proto=trained.getvalue())
    ids = range(model.vocab_size())
    return {
        "model": "llama",
        "tokens": [model.id_to_piece(it) for it in ids],
        "token_type": [3, 3, 2, *(6 if model.is_byte(it) else 1 for it in ids[3:])],
        "scores": [model.get_score(it) for it in ids],
    }


def tokenize(program: str, vocabulary: dict[str, Any], pre: str) -> list[Any]:
    with tempfile.TemporaryDirectory() as folder:
        path = f"{folder}/vocabulary.gguf"
        writer = gguf.GGUFWriter(path, "llama")
        writer.add_tokenizer_model(vocabulary["model"])
        writer.add_tokenizer_pre(pre)
        for key in vocabulary.keys() - {"model"}:
            writer.add_array(f"tokenizer.ggml.{key}", vocabulary[key])
        writer.add_bos_token_id(0)
        writer.add_eos_token_id(1)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.close()
        command = [program, "--model", path, "--stdin", "--ids", "--no-escape", "--log-disable"]
        return [json.loads(subprocess.check_output(command, input=it.encode())) for it in TEXTS]


def main(program: str) -> None:
    vocabularies = [
        {**vocabulary, "expected": {pre: tokenize(program, vocabulary, pre) for pre in names}}
        for vocabulary, names in [
            (byte_level(), ["gpt-2", "llama-bpe", "qwen2", "smollm"]),
            (sentence_piece(), ["default"]),
        ]
    ]
    text = json.dumps({"texts": TEXTS, "vocabularies": vocabularies}, ensure_ascii=False)
    Path(__file__).with_name("vocabularies.json").write_text(text + "\n", encoding="utf-8")


if __name__ == "__main__":
    main(sys.argv[1])
