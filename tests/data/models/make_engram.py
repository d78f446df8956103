"""Writes engram.safetensors: a tiny random Engram layer, with what PyTorch gives in both forms."""

from itertools import accumulate
from pathlib import Path

import torch
import torch.nn.functional as F
from safetensors.torch import save_file
from torch import Tensor

STREAMS, WIDTH, NGRAMS, ROW, TAPS = 3, 16, 3, 64, 4
HEAD_SIZES, PAD_ID, EOS_ID, EPSILON = [11, 13, 17, 19], 2, 5, 1e-6
SEQUENCES, TOKENS, VOCABULARY = 2, 14, 20


def picks(ids: list[int], multipliers: list[int], eos: bool) -> list[list[int]]:
    """Each token's rows, by Python's own integers."""
    starts, rows = [0, *accumulate(HEAD_SIZES)], []
    for place in range(len(ids)):
        before = ids[:place][::-1]
        if eos and EOS_ID in before:
            before = before[: before.index(EOS_ID)]
        gram, row = [ids[place], *before, *[EOS_ID if eos else PAD_ID] * NGRAMS], []
        for head, size in enumerate(HEAD_SIZES):
            mix = 0
            for back in range(2 + head // 2):
                mix ^= gram[back] * multipliers[back]
            row.append(((mix + 2**63) % 2**64 - 2**63) % size + starts[head])
        rows.append(row)
    return rows


def layer(stored: dict[str, Tensor], table: Tensor, paper: bool) -> Tensor:
    """The paper's form has a bias and an end-of-sequence id here, and the other has a mask."""

    def norm(x: Tensor, scale: str) -> Tensor:
        return F.rms_norm(x, [WIDTH], eps=EPSILON) * stored[scale].double()

    ids, hidden = stored["compression"][stored["ids"]].tolist(), stored["hidden"].double()
    index = torch.tensor([picks(text, stored["multipliers"].tolist(), paper) for text in ids])
    bias = stored["bias"].double() if paper else None
    projected = F.linear(table[index].flatten(2), stored["projection"].double(), bias)
    key, value = projected.unflatten(2, (STREAMS + 1, WIDTH)).split(STREAMS, 2)
    d = (norm(key, "key_norm") * norm(hidden, "query_norm")).sum(-1, keepdim=True) / WIDTH**0.5
    root = d.abs().clamp_min(1e-6).sqrt()
    if not paper:
        gate = torch.sigmoid(root.copysign(d)) * stored["mask"][..., None, None]
        return hidden + gate * value
    gated = torch.sigmoid(d.sign() * root) * value
    signal = F.pad(norm(gated, "conv_norm").flatten(2).mT, ((TAPS - 1) * NGRAMS, 0))
    mixed = F.conv1d(signal, stored["conv"].double(), dilation=NGRAMS, groups=STREAMS * WIDTH)
    return hidden + gated + F.silu(mixed).mT.reshape(hidden.shape)


def main() -> None:
    torch.manual_seed(1)
    rows, outputs = sum(HEAD_SIZES), (STREAMS + 1) * WIDTH
    codes = (torch.randn(rows, ROW) * 8).to(torch.float8_e4m3fn)
    exponents = torch.randint(122, 126, (rows, ROW // 32), dtype=torch.uint8)
    scales = exponents.view(torch.float8_e8m0fnu)
    # Every one of the table's types holds these values exactly.
    table = codes.float() * scales.float().repeat_interleave(32, 1)
    stored = {
        "table.f32": table,
        "table.f16": table.half(),
        "table.bf16": table.bfloat16(),
        "table.fp8": codes,
        "scales.e8m0": scales,
        "scales.f32": scales.float().repeat_interleave(2, 1),
        "multipliers": torch.randint(2**62, 2**63 - 1, (NGRAMS,)),
        "head_sizes": torch.tensor(HEAD_SIZES),
        "compression": torch.randint(8, (VOCABULARY,)),
        "projection": (torch.randn(outputs, len(HEAD_SIZES) * ROW) / 16).bfloat16(),
        "bias": torch.randn(outputs).bfloat16(),
        "conv": (torch.randn(STREAMS * WIDTH, 1, TAPS) / 2).bfloat16(),
        "ids": torch.randint(VOCABULARY, (SEQUENCES, TOKENS)),
        "mask": torch.rand(SEQUENCES, TOKENS) < 0.8,
        "hidden": torch.randn(SEQUENCES, TOKENS, STREAMS, WIDTH).bfloat16(),
    }
    for name in ["key_norm", "query_norm", "conv_norm"]:
        stored[name] = 1 + torch.randn(STREAMS, WIDTH) / 4
    assert (stored["compression"][stored["ids"]] == EOS_ID).any()
    for name, paper in [("output.v41", False), ("output.paper", True)]:
        stored[name] = layer(stored, table.double(), paper).float().contiguous()
    save_file(stored, Path(__file__).with_name("engram.safetensors"))


if __name__ == "__main__":
    main()
