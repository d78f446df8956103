"""Times PyTorch on CUDA on the named benchmarks, and prints µs a call as JSON."""

import json
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor
from workload import Workload

DTYPES = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}
WARM_UP_SECONDS = 0.6
BATCHES, CALLS = 51, 100


def engram_gate(
    key: Tensor, query: Tensor, value: Tensor, key_scale: Tensor, query_scale: Tensor
) -> Tensor:
    def norm(x: Tensor, scale: Tensor) -> Tensor:
        return torch.nn.functional.rms_norm(x.float(), x.shape[-1:], eps=1e-5) * scale.float()

    d = (norm(key, key_scale) * norm(query, query_scale)).sum(-1, keepdim=True) / key.shape[
        -1
    ] ** 0.5
    gate = torch.sigmoid(d.sign() * d.abs().clamp_min(1e-6).sqrt())
    return (gate * value.unsqueeze(2)).to(key.dtype)


def microseconds(call: Callable[[], object]) -> float:
    """The median over batches that run back to back, as `lanefold bench` takes it."""
    call()
    started = time.perf_counter()
    while time.perf_counter() - started < WARM_UP_SECONDS:
        call()
    marks = [torch.cuda.Event(enable_timing=True) for _ in range(BATCHES + 1)]
    for mark in marks:
        for _ in range(CALLS):
            call()
        mark.record()
    torch.cuda.synchronize()
    batches: list[float] = [a.elapsed_time(b) for a, b in zip(marks, marks[1:], strict=False)]
    return statistics.median(batches) * 1e3 / CALLS


def main() -> None:
    eager, compiled = {}, {}
    for name in sys.argv[1:]:
        workload = Workload.parse(name)
        dtype = DTYPES[workload.dtype]
        inputs = [
            torch.randn(shape, device="cuda", dtype=dtype) for shape in workload.input_shapes()
        ]
        # Past a few shapes, torch.compile would quietly fall back to eager mode.
        torch.compiler.reset()
        fused = torch.compile(engram_gate, dynamic=False, fullgraph=True)
        compiled[name] = microseconds(partial(fused, *inputs))
        eager[name] = microseconds(partial(engram_gate, *inputs))
    print(json.dumps({"torch.compile": compiled, "PyTorch eager": eager}))


if __name__ == "__main__":
    main()
