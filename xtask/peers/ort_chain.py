"""Each benchmark as an ONNX model: a chain of its node, with little to upload or read back."""

import math
from typing import Any

import numpy as np
from onnx import helper, numpy_helper
from workload import Workload

DTYPES = {"f32": np.float32, "f16": np.float16}
MICROSOFT = "com.microsoft"
NODES = {
    "engram_gate": ("EngramGate", MICROSOFT),
    "rms_norm": ("SimplifiedLayerNormalization", ""),
    "rms_norm_residual": ("SkipSimplifiedLayerNormalization", MICROSOFT),
    "layer_norm": ("LayerNormalization", ""),
    "layer_norm_residual": ("SkipLayerNormalization", MICROSOFT),
    "softmax": ("Softmax", ""),
    "matmul": ("Gemm", ""),
}

# A large input is uploaded this many times smaller and repeated on the GPU, as the jitter of a
# whole upload would swamp a short chain.
REPEATS = 64


def repeats(shape: tuple[int, ...]) -> list[int]:
    counts = [1] * len(shape)
    for axis, length in enumerate(shape[:-1]):
        if length % REPEATS == 0:
            counts[axis] = REPEATS
            break
    return counts


def fed_shapes(workload: Workload) -> list[tuple[int, ...]]:
    """A matmul's weight is not fed: it is a constant of the model, as in a real one."""
    return workload.input_shapes()[: 1 if workload.op == "matmul" else None]


def rotation(side: int) -> Any:
    """A dense orthogonal matrix, under which a chain's values neither grow nor fade."""
    rng, root = np.random.default_rng(1), math.isqrt(side)
    return np.kron(*(np.linalg.qr(rng.standard_normal((root, root)))[0] for _ in range(2)))


def feeds(workload: Workload) -> dict[str, Any]:
    rng, shapes = np.random.default_rng(0), fed_shapes(workload)
    arrays = [
        rng.standard_normal(np.floor_divide(shape, repeats(shape)), dtype=np.float32)
        for shape in shapes
    ]
    # A random weight or bias, applied link after link, would leave nothing random in the rows.
    rows = [array for array in arrays if array.ndim == 1]
    for row, neutral in zip(rows, (1, 0), strict=False):
        row.fill(neutral)
    return {f"feed{at}": array.astype(DTYPES[workload.dtype]) for at, array in enumerate(arrays)}


def model(workload: Workload, feeds: dict[str, Any], length: int) -> Any:
    """Each link's output, and its sum if it has one, go to the next. Only maxima come back."""
    nodes, constants, inputs, links = [], [], [], []
    for feed, shape in zip(feeds, fed_shapes(workload), strict=True):
        counts = np.array(repeats(shape), dtype=np.int64)
        constants.append(numpy_helper.from_array(counts, f"{feed}.repeats"))
        nodes.append(helper.make_node("Tile", [feed, f"{feed}.repeats"], [f"{feed}.whole"]))
        inputs.append(f"{feed}.whole")

    (node, domain), residual = NODES[workload.op], workload.op.endswith("_residual")
    carried = 2 if residual else 1
    attributes = {"epsilon": 1e-5} if "norm" in workload.op else {}
    if workload.op == "matmul":
        weight = rotation(workload.shape[-1]).astype(DTYPES[workload.dtype])
        constants.append(numpy_helper.from_array(weight, "weight"))
        inputs.append("weight")
        node, attributes = ("MatMul", {}) if "kn" in workload.options else (node, {"transB": 1})
    for link in range(length):
        # The sum is the fourth output, after two statistics that only training wants.
        outputs = [f"output{link}", "", "", f"sum{link}"] if residual else [f"output{link}"]
        nodes.append(helper.make_node(node, inputs, outputs, domain=domain, **attributes))
        inputs = [*filter(None, outputs), *inputs[carried:]]
        links += inputs[:carried]
    results = [f"{last}.max" for last in inputs[:carried]]
    for last, result in zip(inputs, results, strict=False):
        nodes.append(helper.make_node("ReduceMax", [last], [result], axes=[-1]))

    kind = helper.np_dtype_to_tensor_dtype(np.dtype(DTYPES[workload.dtype]))
    link_shape = workload.input_shapes()[0]
    graph = helper.make_graph(
        nodes,
        "chain",
        [helper.make_tensor_value_info(name, kind, array.shape) for name, array in feeds.items()],
        [helper.make_tensor_value_info(name, kind, None) for name in results],
        constants,
        # With their shapes known, links reuse each other's memory, and no allocation is timed.
        value_info=[helper.make_tensor_value_info(name, kind, link_shape) for name in links],
    )
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid(MICROSOFT, 1)]
    return helper.make_model(graph, ir_version=10, opset_imports=opsets)
