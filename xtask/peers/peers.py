"""The peers, and the benchmarks that each one runs."""

from collections.abc import Collection
from dataclasses import dataclass

from workload import Workload

# The gate has many sizes, each seconds to compile, so peers run only the headline ones.
GATE_SHAPES = ((1, 4096, 4, 4096), (1, 4096, 4, 5120), (1, 8192, 4, 5120))

# ONNX Runtime chains its nodes, which takes a square weight and nothing after the product.
CHAINED_MATMUL = (4096, 4096, 4096)

# PyTorch has no kernel for mixed or quantised weights, nor one that skips hidden keys.
UNMATCHED_OPTIONS = {"weight", "window", "unmasked", "ragged"}

PRODUCTS = ("matmul", "attention")
GATE = ("engram_gate",)
ENGRAM = (*GATE, "engram_gate_backward", "causal_conv")
ROW_OPS = ("rms_norm", "rms_norm_residual", "layer_norm", "layer_norm_residual", "softmax")
OTHER_OPS = (
    *("add", "relu", "bias_gelu", "bias_gelu_tanh", "cast_to_f32", "cast_to_f16", "cast_to_bf16"),
    *("sum_first", "sum_last", "sum_all", "transpose", "index_select"),
    *("rope_half_split", "rope_interleaved"),
)


@dataclass(frozen=True)
class Peer:
    title: str
    script: str
    ops: Collection[str]
    dtypes: Collection[str] = ("f32", "f16", "bf16")
    flags: tuple[str, ...] = ()
    chains: bool = False
    # It is told their configs, so that it builds the very models that Lanefold timed.
    runs_models: bool = False

    def runs(self, name: str) -> bool:
        workload = Workload.parse(name)
        if workload.op in GATE and workload.shape not in GATE_SHAPES:
            return False
        if workload.op in PRODUCTS and workload.options.keys() & UNMATCHED_OPTIONS:
            return False
        chainable = workload.shape == CHAINED_MATMUL and workload.options.keys() <= {"kn"}
        if self.chains and workload.op == "matmul" and not chainable:
            return False
        return workload.op in self.ops and workload.dtype in self.dtypes


def peers(compile_all: bool) -> list[Peer]:
    """In the order that they run: the slowest last, so that a run cut short loses least."""
    every_op = ENGRAM + ROW_OPS + OTHER_OPS + PRODUCTS
    chained = (*GATE, *ROW_OPS, "matmul")
    compiled = every_op if compile_all else ENGRAM
    return [
        Peer("PyTorch eager", "torch_cuda.py", every_op),
        Peer("transformers", "transformers_cuda.py", ("encode",), runs_models=True),
        Peer("llama.cpp Vulkan", "llama_vulkan.py", ("prefill", "decode"), runs_models=True),
        Peer("ONNX Runtime WebGPU", "ort_webgpu.py", chained, dtypes=("f32", "f16"), chains=True),
        Peer("torch.compile", "torch_cuda.py", compiled, flags=("--compile",)),
    ]
