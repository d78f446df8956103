"""Times PyTorch on CUDA on the named benchmarks, by the method of `lanefold bench`."""

import contextlib
import itertools
import math
import statistics
import time
from collections.abc import Callable
from typing import Any

import torch
from protocol import peer_parser, report
from torch_ops import function_of, random_inputs
from workload import Workload

DEVICE = "cuda"
REUSE_BYTES = 500_000_000
SHORT_PAUSE_SECONDS, BATCH_SECONDS = 0.03, 0.01
BATCHES, QUICK_BATCHES = 51, 7


def rotating(function: Callable[..., Any], workload: Workload) -> Callable[[], None]:
    """A call that takes sets of operands in turn, so that it finds none in the cache."""
    sets = [random_inputs(workload, DEVICE)]
    result = function(*sets[0])
    operands = [*sets[0], *(result if isinstance(result, tuple) else [result])]
    count = math.ceil(REUSE_BYTES / sum(tensor.nbytes for tensor in operands))
    sets += [random_inputs(workload, DEVICE) for _ in range(count - 1)]
    # Holding the results keeps the allocator from giving every call the same memory.
    results, turns = [result] * count, itertools.cycle(range(count))

    def call() -> None:
        turn = next(turns)
        results[turn] = function(*sets[turn])

    # Brings the allocator to its steady state.
    for _ in range(count + 1):
        call()
    return call


def batch_seconds(call: Callable[[], None], calls: int, batches: int) -> list[float]:
    """The times of batches that run back to back, after one more that fills the queue."""
    marks = [torch.cuda.Event(enable_timing=True) for _ in range(batches + 1)]
    for mark in marks:
        for _ in range(calls):
            call()
        mark.record()
    torch.cuda.synchronize()
    return [start.elapsed_time(end) / 1e3 for start, end in itertools.pairwise(marks)]


class Timer:
    def __init__(self, batches: int) -> None:
        self.batches = batches
        self.busy_until = -math.inf
        self.last_warm_up = 0.0

    def microseconds(self, call: Callable[[], None], warm_up: float) -> float:
        started = time.perf_counter()
        if started - self.busy_until > SHORT_PAUSE_SECONDS or warm_up != self.last_warm_up:
            while time.perf_counter() - started < warm_up:
                batch_seconds(call, 16, 1)
        calls = math.ceil(BATCH_SECONDS / (min(batch_seconds(call, 4, 2)) / 4))
        seconds = statistics.median(batch_seconds(call, calls, self.batches))
        self.busy_until, self.last_warm_up = time.perf_counter(), warm_up
        return seconds / calls * 1e6


def load_kernels(names: list[str]) -> None:
    """CUDA loads a kernel at its first use. Between rows, each such pause would cost a warm-up."""
    for workload in map(Workload.parse, names):
        # The timing will meet any error again, and report it.
        with contextlib.suppress(Exception):
            rotating(function_of(workload), workload)


def main() -> None:
    parser = peer_parser(__doc__)
    parser.add_argument("--compile", action="store_true", help="time torch.compile, not eager mode")
    args = parser.parse_args()
    # TF32 would round f32 operands to 10 bits, which Lanefold does not.
    torch.set_float32_matmul_precision("highest")
    timer = Timer(QUICK_BATCHES if args.quick else BATCHES)

    def microseconds(workload: Workload) -> float:
        function = function_of(workload)
        if args.compile:
            # Past a few shapes, torch.compile would quietly fall back to eager mode.
            torch.compiler.reset()
            function = torch.compile(function, dynamic=False, fullgraph=True)
        return timer.microseconds(
            rotating(function, workload), workload.warm_up_seconds(args.quick)
        )

    if not args.compile:
        load_kernels(args.names)
    report(args.names, microseconds)


if __name__ == "__main__":
    main()
