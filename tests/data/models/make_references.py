"""Writes ../models.json: what transformers gives in f32 for three real models."""

import json
from pathlib import Path
from typing import Any

import torch
from transformers import AutoModel, AutoModelForCausalLM, AutoTokenizer

ENCODERS = {"sentence-transformers/all-MiniLM-L6-v2": 256, "answerdotai/ModernBERT-base": 8192}
DECODER = "HuggingFaceTB/SmolLM2-135M-Instruct"
TIDES = "Sentence {} says that a tide table lists high water at {} o'clock."
TEXTS = [
    "A cat sleeps on the warm windowsill.",
    'fn main() { println!("hi"); }',
    "Où est la gare ? 駅はどこですか",
    # Longer than MiniLM's tokenizer.json allows, and than ModernBERT's window.
    " ".join(TIDES.format(index, index + 1) for index in range(12)),
]
PROMPTS = [
    ("The capital of France is", False),
    ("def fibonacci(n):\n", False),
    ("Explain what a GPU is.", True),
]


def embeddings(name: str, limit: int) -> list[dict[str, Any]]:
    model = AutoModel.from_pretrained(name, dtype=torch.float32, attn_implementation="eager")
    tokenizer, cases = AutoTokenizer.from_pretrained(name), []
    for text in TEXTS:
        inputs = tokenizer(text, return_tensors="pt", truncation=True, max_length=limit)
        pooled = torch.nn.functional.normalize(model(**inputs).last_hidden_state.mean(1))[0]
        cases.append({"text": text, "embedding": [round(x, 6) for x in pooled.tolist()]})
    return cases


def continuations(name: str) -> list[dict[str, Any]]:
    model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    tokenizer, cases = AutoTokenizer.from_pretrained(name), []
    for prompt, chat in PROMPTS:
        text, turns = prompt, [{"role": "user", "content": prompt}]
        if chat:
            text = tokenizer.apply_chat_template(turns, add_generation_prompt=True, tokenize=False)
        inputs = tokenizer(text, return_tensors="pt")
        output = model.generate(
            **inputs,
            max_new_tokens=12,
            do_sample=False,
            output_logits=True,
            return_dict_in_generate=True,
        )
        tokens = output.sequences[0, inputs.input_ids.shape[1] :].tolist()
        best, second = torch.cat(output.logits).topk(2).values.T
        cases.append(
            {
                "prompt": prompt,
                "chat": chat,
                "tokens": tokens,
                "text": tokenizer.decode(tokens),
                "least_logit_margin": round((best - second).min().item(), 3),
            }
        )
    return cases


def main() -> None:
    torch.set_grad_enabled(False)
    found = {name: embeddings(name, limit) for name, limit in ENCODERS.items()}
    found[DECODER] = continuations(DECODER)
    path = Path(__file__).parent.with_name("models.json")
    path.write_text(json.dumps(found, ensure_ascii=False), encoding="utf-8")


if __name__ == "__main__":
    main()
