"""Times ONNX Runtime's WebGPU provider on the named benchmarks, and prints µs a call as JSON.

A chain of nodes is timed against one twice as long, so that uploads and the readback cancel.
"""

import json
import sys
import time
from typing import Any

import numpy as np
import onnxruntime as ort
import onnxruntime_ep_webgpu as plugin
from onnx import helper
from workload import Workload

# The provider has no bf16.
DTYPES = {"f32": np.float32, "f16": np.float16}
CHAIN, RUNS = 1000, 3


def chain_model(feeds: dict[str, Any], length: int) -> Any:
    """Each gate's output is the next one's key, and only a maximum of the last comes back."""
    first, *others = feeds
    links = [first, *(f"link{index}" for index in range(length))]
    nodes = [
        helper.make_node("EngramGate", [source, *others], [target], domain="com.microsoft")
        for source, target in zip(links, links[1:], strict=False)
    ]
    nodes.append(helper.make_node("ReduceMax", [links[-1]], ["result"], axes=[-1]))
    kind = helper.np_dtype_to_tensor_dtype(feeds[first].dtype)
    inputs = [
        helper.make_tensor_value_info(name, kind, array.shape) for name, array in feeds.items()
    ]
    graph = helper.make_graph(
        nodes, "chain", inputs, [helper.make_tensor_value_info("result", kind, None)]
    )
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, ir_version=10, opset_imports=opsets)


def seconds(feeds: dict[str, Any], length: int) -> float:
    options = ort.SessionOptions()
    devices = [device for device in ort.get_ep_devices() if device.ep_name == plugin.get_ep_name()]
    options.add_provider_for_devices(devices[:1], {})
    options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    session = ort.InferenceSession(chain_model(feeds, length).SerializeToString(), options)
    session.run(None, feeds)
    times = []
    for _ in range(RUNS):
        started = time.perf_counter()
        session.run(None, feeds)
        times.append(time.perf_counter() - started)
    return min(times)


def main() -> None:
    ort.set_default_logger_severity(3)
    ort.register_execution_provider_library("webgpu", plugin.get_library_path())
    rng = np.random.default_rng(0)
    times = {}
    for name in sys.argv[1:]:
        workload = Workload.parse(name)
        if dtype := DTYPES.get(workload.dtype):
            arrays = (
                rng.standard_normal(shape, dtype=np.float32) for shape in workload.input_shapes()
            )
            feeds = {f"input{index}": array.astype(dtype) for index, array in enumerate(arrays)}
            times[name] = (seconds(feeds, 2 * CHAIN) - seconds(feeds, CHAIN)) / CHAIN * 1e6
    print(json.dumps({"ONNX Runtime WebGPU": times}))


if __name__ == "__main__":
    main()
