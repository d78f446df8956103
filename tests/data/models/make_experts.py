"""Writes the folder experts: two tiny random gpt-oss blocks, with what transformers gives for them.

Layer 0 has its experts in MXFP4, and layer 1 has them as floats.
"""

import json
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from transformers import GptOssConfig
from transformers.integrations.mxfp4 import convert_moe_packed_tensors
from transformers.models.gpt_oss.modeling_gpt_oss import GptOssMLP, GptOssRMSNorm

FOLDER = Path(__file__).with_name("experts")
SIZES: dict[str, Any] = {
    "hidden_size": 64,
    "intermediate_size": 32,
    "num_local_experts": 6,
    "num_experts_per_tok": 4,
}
TOKENS = 24


def block(quantised: bool) -> tuple[Any, dict[str, torch.Tensor]]:
    """A block in f32, and the tensors that a checkpoint would hold for it."""
    config = GptOssConfig(**SIZES, experts_implementation="eager")
    parts: Any = {"post_attention_layernorm": GptOssRMSNorm(64, 1e-5), "mlp": GptOssMLP(config)}
    module = torch.nn.ModuleDict(parts).requires_grad_(False)
    stored: dict[str, torch.Tensor] = {}
    for name, parameter in module.named_parameters():
        if quantised and parameter.ndim == 3:
            experts, inputs, outputs = parameter.shape
            blocks = torch.randint(256, (experts, outputs, inputs // 32, 16), dtype=torch.uint8)
            scales = torch.randint(123, 126, blocks.shape[:-1], dtype=torch.uint8)
            stored |= {f"{name}_blocks": blocks, f"{name}_scales": scales}
            parameter.copy_(convert_moe_packed_tensors(blocks, scales, dtype=torch.float32))
        else:
            # Large enough that the activation's limits are often reached.
            spread = 0.1 if "router" in name else 0.5
            stored[name] = (torch.randn_like(parameter) * spread + ("norm" in name)).half()
            parameter.copy_(stored[name])
    return module, stored


def main() -> None:
    torch.manual_seed(1)
    hidden = torch.randn(2, TOKENS // 2, 64).half().float()
    weights: dict[str, torch.Tensor] = {}
    expected = {"hidden": hidden}
    for layer, quantised in enumerate([True, False]):
        module, stored = block(quantised)
        weights |= {f"model.layers.{layer}.{name}": tensor for name, tensor in stored.items()}
        output, _ = module["mlp"](module["post_attention_layernorm"](hidden))
        expected[f"output.{layer}"] = hidden + output
    FOLDER.mkdir(exist_ok=True)
    config = json.dumps({"model_type": "gpt_oss"} | SIZES, indent=1)
    (FOLDER / "config.json").write_text(config + "\n")
    save_file(weights, FOLDER / "model.safetensors")
    save_file(expected, FOLDER / "expected.safetensors")


if __name__ == "__main__":
    main()
