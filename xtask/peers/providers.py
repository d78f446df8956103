"""Times Lanefold's ONNX Runtime plug-in beside Microsoft's WebGPU provider, in one process."""

import argparse
import statistics
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import onnx_graphs
import onnxruntime as ort
import onnxruntime_ep_lanefold
import onnxruntime_ep_webgpu
import ort_webgpu
from workload import Workload

PLUGINS = {"Lanefold": onnxruntime_ep_lanefold, "WebGPU": onnxruntime_ep_webgpu}
WARM_UP_SECONDS, TIMED_SECONDS, LEAST_RUNS = 1.0, 1.5, 7
GATES = ["engram_gate/1x4096x4x5120/f32", "engram_gate/1x4096x4x5120/f16"]


def texts(batch: int, tokens: int) -> dict[str, Any]:
    ids = np.random.default_rng(1).integers(30000, size=(batch, tokens))
    return {"ids": ids, "mask": np.ones_like(ids)}


def images(dtype: Any) -> dict[str, Any]:
    return {"images": np.random.default_rng(1).standard_normal((32, 3, 224, 224)).astype(dtype)}


MODELS: dict[str, Callable[[], tuple[Any, dict[str, Any]]]] = {
    "bert-base/32x256/f16": lambda: (onnx_graphs.bert(12, 768, 12, np.float16, 17), texts(32, 256)),
    "minilm/1x16/f32": lambda: (onnx_graphs.bert(6, 384, 12, np.float32, 14), texts(1, 16)),
    "minilm/1x128/f32": lambda: (onnx_graphs.bert(6, 384, 12, np.float32, 14), texts(1, 128)),
    "resnet-18/32/f32": lambda: (onnx_graphs.resnet18(np.float32), images(np.float32)),
    "resnet-18/32/f16": lambda: (onnx_graphs.resnet18(np.float16), images(np.float16)),
}


def whole_runs(plugin: Any, model: bytes, feeds: dict[str, Any]) -> tuple[float, Any]:
    """The median milliseconds of a run from and to host memory, and its output."""
    options = ort.SessionOptions()
    devices = [device for device in ort.get_ep_devices() if device.ep_name == plugin.get_ep_name()]
    options.add_provider_for_devices(devices[:1], {})
    # Microsoft's provider leaves shape arithmetic to the CPU provider.
    if plugin is onnxruntime_ep_lanefold:
        options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    session = ort.InferenceSession(model, options, enable_fallback=False)
    session.run(None, feeds)
    for seconds in (WARM_UP_SECONDS, TIMED_SECONDS):
        times: list[float] = []
        while sum(times) < seconds or len(times) < LEAST_RUNS:
            started = time.perf_counter()
            (output,) = session.run(None, feeds)
            times.append(time.perf_counter() - started)
    return statistics.median(times) * 1e3, output.astype(np.float64)


def row(name: str, ours: float, theirs: float, difference: str = "") -> None:
    print(
        f"| {name} | {ours:.3f} | {theirs:.3f} | {theirs / ours:.1f} | {difference} |", flush=True
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("filters", nargs="*", default=[""], help="parts of the names to time")
    filters = parser.parse_args().filters
    ort.set_default_logger_severity(3)
    for name, plugin in PLUGINS.items():
        ort.register_execution_provider_library(name, plugin.get_library_path())
    print("| graph | Lanefold, ms | WebGPU, ms | times as fast | relative difference |")
    print("| --- | ---: | ---: | ---: | ---: |")
    for name in (name for name in [*MODELS, *GATES] if any(part in name for part in filters)):
        if name in GATES:
            gate = Workload.parse(name)
            ours, theirs = (ort_webgpu.microseconds(gate, False, it) for it in PLUGINS.values())
            row(name, ours / 1e3, theirs / 1e3)
            continue
        model, feeds = MODELS[name]()
        serialised = model.SerializeToString()
        (ours, got), (theirs, expected) = (
            whole_runs(plugin, serialised, feeds) for plugin in PLUGINS.values()
        )
        row(name, ours, theirs, f"{np.linalg.norm(got - expected) / np.linalg.norm(expected):.1e}")


if __name__ == "__main__":
    main()
