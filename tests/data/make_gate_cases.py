"""Writes the gate cases beside this file, with expected values from ONNX Runtime's CPU provider.

Needs torch, transformers, safetensors, onnx and onnxruntime 1.32 or later.
"""

import json
from pathlib import Path

import onnxruntime as ort
import torch
from onnx import TensorProto, helper
from safetensors.torch import save_file
from transformers import AutoModelForCausalLM, AutoTokenizer

HERE = Path(__file__).parent
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
DTYPES = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}


def reference(feeds, epsilon):
    def describe(name):
        return helper.make_tensor_value_info(name, TensorProto.FLOAT, None)

    node = helper.make_node(
        "EngramGate", feeds, ["output"], domain="com.microsoft", epsilon=epsilon
    )
    graph = helper.make_graph([node], "gate", list(map(describe, feeds)), [describe("output")])
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    model = helper.make_model(graph, ir_version=10, opset_imports=opsets)
    session = ort.InferenceSession(model.SerializeToString(), providers=["CPUExecutionProvider"])
    (output,) = session.run(None, {name: x.float().numpy() for name, x in feeds.items()})
    return torch.from_numpy(output)


def save(name, feeds, dtype="f32", epsilon=1e-5):
    """Inputs are rounded to the case's dtype. Expected values stay f32, and so add no rounding."""
    feeds = {name: x.to(DTYPES[dtype]).contiguous().clone() for name, x in feeds.items()}
    metadata = {"op": "engram_gate", "attrs": json.dumps({"epsilon": epsilon})}
    save_file(feeds, HERE / f"gate-{name}-{dtype}.in.safetensors", metadata)
    save_file({"output": reference(feeds, epsilon)}, HERE / f"gate-{name}-{dtype}.out.safetensors")


def random_feeds(batch, tokens, streams, width):
    rows, scales = (batch, tokens, streams, width), (streams, width)
    shapes = [rows, rows, (batch, tokens, width), scales, scales, scales]
    # The sixth draw is kept for the conv norm's scale, so that adding it changes no stored value.
    names = ["key", "query", "value", "key_norm_scale", "query_norm_scale"]
    return dict(zip(names, [torch.randn(shape) for shape in shapes], strict=False))


def real_feeds():
    """Hidden states and norm weights of a real model, whose activations reach 26,891."""
    model = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
    text = "A reduction folds many lanes into one number."
    ids = AutoTokenizer.from_pretrained(MODEL)(text, return_tensors="pt")
    states = model(**ids, output_hidden_states=True).hidden_states
    feeds = {}
    for name, layers in (("key", [3, 9, 15, 21]), ("query", [4, 12, 18, 27])):
        feeds[name] = torch.stack([states[layer] for layer in layers], 2)
    feeds["value"] = states[14]
    for name, layers in (("key", [3, 9, 15, 21]), ("query", [4, 12, 18, 27])):
        weights = [model.model.layers[layer].input_layernorm.weight for layer in layers]
        feeds[f"{name}_norm_scale"] = torch.stack(weights)
    return feeds


if __name__ == "__main__":
    torch.set_grad_enabled(False)
    torch.manual_seed(1)
    real = real_feeds()
    for dtype in DTYPES:
        save("activations", real, dtype)
        for shape in [(2, 5, 4, 3), (1, 7, 3, 130), (1, 2, 4, 5120)]:
            save("x".join(map(str, shape)), random_feeds(*shape), dtype)
    faint = random_feeds(1, 5, 4, 96)
    save("faint", faint | {name: faint[name] * 1e-3 for name in ("key", "query")}, epsilon=1e-6)
    zero = random_feeds(1, 3, 2, 8)
    zero["key"][0, 1] = 0
    save("zero-row", zero)
