"""Each benchmark in PyTorch, by its fastest eager form."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
import torch_engram
from torch import Tensor
from torch_engram import EPSILON, Function
from workload import Workload

DTYPES = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}


def rms_norm(x: Tensor, weight: Tensor) -> Tensor:
    return F.rms_norm(x, weight.shape, weight, EPSILON)


def layer_norm(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return F.layer_norm(x, weight.shape, weight, bias, EPSILON)


def with_residual(norm: Callable[..., Tensor]) -> Callable[..., tuple[Tensor, Tensor]]:
    def call(x: Tensor, residual: Tensor, *rows: Tensor) -> tuple[Tensor, Tensor]:
        total = x + residual
        return norm(total, *rows), total

    return call


def rope_half_split(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    """Stores each half in place, which saves a concatenation and a cast."""
    output = torch.empty_like(x)
    (a, b), (first, second) = x.chunk(2, -1), output.chunk(2, -1)
    if torch.compiler.is_compiling():
        # The compiler refuses strided `out` arguments, and fuses the plain form anyway.
        return torch.cat([a * cos - b * sin, a * sin + b * cos], -1).to(x.dtype)
    torch.addcmul(a * cos, b, sin, value=-1, out=first)
    torch.addcmul(a * sin, b, cos, out=second)
    return output


def rope_interleaved(x: Tensor, turns: Tensor) -> Tensor:
    """One complex product, by a table of cos + i·sin."""
    pairs = torch.view_as_complex(x.float().unflatten(-1, (-1, 2)))
    return torch.view_as_real(pairs * turns).flatten(-2).to(x.dtype)


def matmul(options: dict[str, str]) -> Function:
    activation = getattr(F, options["activation"]) if "activation" in options else None
    row_major = "kn" in options

    def call(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        product = F.linear(x, weight.t() if row_major else weight, bias)
        return activation(product) if activation else product

    return call


def attention(options: dict[str, str]) -> Function:
    """On operands that are stored token by token, as Lanefold's are."""
    causal, grouped = "causal" in options, "kv_heads" in options

    def call(*operands: Tensor) -> Tensor:
        by_head = [operand.transpose(1, 2) for operand in operands]
        return F.scaled_dot_product_attention(*by_head, is_causal=causal, enable_gqa=grouped)

    return call


WITH_OPTIONS = {
    "matmul": matmul,
    "attention": attention,
    "engram_gate": torch_engram.gate,
    "engram_gate_backward": torch_engram.gate_backward,
    "causal_conv": torch_engram.causal_conv,
}

OPS: dict[str, Function] = {
    "add": lambda x, y: x + y,
    "relu": lambda x: x.relu(),
    "bias_gelu": lambda x, bias: F.gelu(x + bias),
    "bias_gelu_tanh": lambda x, bias: F.gelu(x + bias, approximate="tanh"),
    "cast_to_f32": lambda x: x.float(),
    "cast_to_f16": lambda x: x.half(),
    "cast_to_bf16": lambda x: x.bfloat16(),
    "rms_norm": rms_norm,
    "rms_norm_residual": with_residual(rms_norm),
    "layer_norm": layer_norm,
    "layer_norm_residual": with_residual(layer_norm),
    "softmax": lambda x: x.softmax(-1),
    "sum_first": lambda x: x.sum(0),
    "sum_last": lambda x: x.sum(-1),
    "sum_all": lambda x: x.sum(),
    "transpose": lambda x: x.t().contiguous(),
    "index_select": lambda x, index: x.index_select(0, index),
    "rope_half_split": rope_half_split,
    "rope_interleaved": rope_interleaved,
}


def function_of(workload: Workload) -> Function:
    make = WITH_OPTIONS.get(workload.op)
    return make(workload.options) if make else OPS[workload.op]


def random_inputs(workload: Workload, device: str) -> list[Tensor]:
    dtype = DTYPES[workload.dtype]
    inputs = [torch.randn(shape, dtype=dtype, device=device) for shape in workload.input_shapes()]
    if workload.op == "index_select":
        inputs.append(torch.randperm(workload.shape[0], device=device))
    elif workload.op.startswith("rope"):
        _, tokens, _, size = workload.shape
        tables = [torch.randn(tokens, 1, size // 2, device=device) for _ in ("cos", "sin")]
        inputs += [torch.complex(*tables)] if workload.op == "rope_interleaved" else tables
    return inputs
