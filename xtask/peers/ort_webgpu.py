"""Times ONNX Runtime's WebGPU provider on the named benchmarks.

A short chain of nodes is timed against a long one, so that uploads and the readback cancel.
"""

import math
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import onnxruntime as ort
import onnxruntime_ep_webgpu
import ort_chain
from protocol import peer_parser, report
from workload import Workload

SHORT_CHAIN, MAX_EXTRA_LINKS = 32, 20_000
# How much longer the long chain should take, and the least that will do.
AIM_SECONDS, ENOUGH_SECONDS = 0.3, 0.2
RUNS, QUICK_RUNS = 3, 1


def timed_chain(
    plugin: Any, workload: Workload, feeds: dict[str, Any], length: int
) -> Callable[[], float]:
    """A call that runs the chain, and gives the seconds that it took."""
    options = ort.SessionOptions()
    devices = [device for device in ort.get_ep_devices() if device.ep_name == plugin.get_ep_name()]
    options.add_provider_for_devices(devices[:1], {})
    options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    # Each node is fused already, so all that an optimiser could do is drop or merge links.
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    model = ort_chain.model(workload, feeds, length).SerializeToString()
    session = ort.InferenceSession(model, options)
    # Otherwise a run that fails on the GPU is tried again on the CPU.
    session.disable_fallback()

    def seconds() -> float:
        started = time.perf_counter()
        session.run(None, feeds)
        return time.perf_counter() - started

    return seconds


def microseconds(workload: Workload, quick: bool, plugin: Any = onnxruntime_ep_webgpu) -> float:
    runs = QUICK_RUNS if quick else RUNS
    feeds = ort_chain.feeds(workload)
    short = timed_chain(plugin, workload, feeds, SHORT_CHAIN)
    # The first run compiles.
    short()
    extra = math.ceil(SHORT_CHAIN * AIM_SECONDS / short())
    while extra <= MAX_EXTRA_LINKS:
        long = timed_chain(plugin, workload, feeds, SHORT_CHAIN + extra)
        warmed = long()
        difference = long() - short()
        if difference >= ENOUGH_SECONDS:
            warmed += difference
            while warmed < workload.warm_up_seconds(quick):
                warmed += long()
            longs, shorts = zip(*((long(), short()) for _ in range(runs)), strict=True)
            return float(min(longs) - min(shorts)) / extra * 1e6
        extra = math.ceil(extra * AIM_SECONDS / max(difference, AIM_SECONDS / 10))
    raise RuntimeError("a longer chain takes too little longer to time")


def main() -> None:
    args = peer_parser(__doc__).parse_args()
    ort.set_default_logger_severity(3)
    ort.register_execution_provider_library("webgpu", onnxruntime_ep_webgpu.get_library_path())
    report(args.names, partial(microseconds, quick=args.quick))


if __name__ == "__main__":
    main()
