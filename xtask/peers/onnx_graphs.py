"""ONNX models with random weights, in the small nodes that PyTorch's exporter writes."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from onnx import helper, numpy_helper

MICROSOFT = "com.microsoft"


class Builder:
    """Values are names. An array or a number among a node's inputs becomes a constant."""

    def __init__(self, dtype: Any = np.float32, opset: int = 17) -> None:
        self.dtype, self.opset, self.rng = dtype, opset, np.random.default_rng(0)
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self.inputs: list[Any] = []

    def input(self, name: str, shape: Sequence[int | str] | None, dtype: Any = None) -> str:
        kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype or self.dtype))
        self.inputs.append(helper.make_tensor_value_info(name, kind, shape))
        return name

    def random(self, *shape: int, scale: float = 1.0) -> Any:
        return (self.rng.standard_normal(shape, dtype=np.float32) * scale).astype(self.dtype)

    def name(self, value: Any) -> str:
        if isinstance(value, str):
            return value
        array = np.asarray(value, self.dtype if isinstance(value, float) else None)
        self.constants.append(numpy_helper.from_array(array, f"constant{len(self.constants)}"))
        return str(self.constants[-1].name)

    def several(self, count: int, op: str, *inputs: Any, **attributes: Any) -> list[str]:
        name = f"{op}{len(self.nodes)}"
        outputs = [f"{name}.{index}" for index in range(count)]
        names = [self.name(value) for value in inputs]
        self.nodes.append(helper.make_node(op, names, outputs, name, **attributes))
        return outputs

    def __call__(self, op: str, *inputs: Any, **attributes: Any) -> str:
        return self.several(1, op, *inputs, **attributes)[0]

    def model(self, *outputs: str) -> Any:
        untyped = [helper.make_empty_tensor_value_info(name) for name in outputs]
        graph = helper.make_graph(self.nodes, "graph", self.inputs, untyped, self.constants)
        opsets = [helper.make_opsetid("", self.opset), helper.make_opsetid(MICROSOFT, 1)]
        return helper.make_model(graph, ir_version=10, opset_imports=opsets)


def layer_norm(g: Builder, x: str, width: int) -> str:
    scale, bias = 1 + g.random(width, scale=0.1), g.random(width, scale=0.1)
    if g.opset >= 17:
        return g("LayerNormalization", x, scale, bias, epsilon=1e-12)
    centred = g("Sub", x, g("ReduceMean", x, axes=[-1]))
    variance = g("ReduceMean", g("Pow", centred, 2.0), axes=[-1])
    return g("Add", g("Mul", g("Div", centred, g("Sqrt", g("Add", variance, 1e-12))), scale), bias)


def bert(layers: int, width: int, heads: int, dtype: Any, opset: int, words: int = 30522) -> Any:
    """From `ids` and `mask`, of any batch and up to 512 tokens, to the last hidden state."""
    g, size = Builder(dtype, opset), width // heads
    ids, mask = (g.input(name, ["batch", "tokens"], np.int64) for name in ("ids", "mask"))

    def linear(x: str, inputs: int, outputs: int) -> str:
        product = g("MatMul", x, g.random(inputs, outputs, scale=inputs**-0.5))
        return g("Add", g.random(outputs, scale=0.1), product)

    def reshaped(x: str, *rest: int) -> str:
        leading = [g("Unsqueeze", g("Gather", g("Shape", x), axis), [0]) for axis in (0, 1)]
        return g("Reshape", x, g("Concat", *leading, list(rest), axis=0))

    def by_head(x: str, order: list[int]) -> str:
        return g("Transpose", reshaped(linear(x, width, width), heads, size), perm=order)

    places = g("Slice", np.arange(512)[None], [0], g("Gather", g("Shape", ids), [1]), [1])
    x = g(
        "Add", g("Gather", g.random(words, width), ids), g("Gather", g.random(512, width), places)
    )
    x = layer_norm(g, x, width)
    kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    hidden = g("Sub", 1.0, g("Cast", g("Unsqueeze", mask, [1, 2]), to=kind))
    added = g("Mul", hidden, float(np.finfo(dtype).min))
    for _ in range(layers):
        scores = g("MatMul", by_head(x, [0, 2, 1, 3]), by_head(x, [0, 2, 3, 1]))
        weights = g("Softmax", g("Add", g("Div", scores, math.sqrt(size)), added), axis=-1)
        mixed = g("Transpose", g("MatMul", weights, by_head(x, [0, 2, 1, 3])), perm=[0, 2, 1, 3])
        x = layer_norm(g, g("Add", linear(reshaped(mixed, width), width, width), x), width)
        inner = linear(x, width, 4 * width)
        gate = g("Add", g("Erf", g("Div", inner, math.sqrt(2))), 1.0)
        outer = linear(g("Mul", g("Mul", inner, gate), 0.5), 4 * width, width)
        x = layer_norm(g, g("Add", outer, x), width)
    return g.model(x)


def resnet18(dtype: Any, width: int = 64) -> Any:
    """From `images` to 1,000 logits. The exporter folds each batch norm into its convolution."""
    g = Builder(dtype)

    def conv(x: str, inputs: int, outputs: int, side: int, stride: int) -> str:
        weight = g.random(outputs, inputs, side, side, scale=(inputs * side * side) ** -0.5)
        window = {"kernel_shape": [side] * 2, "pads": [side // 2] * 4, "strides": [stride] * 2}
        return g("Conv", x, weight, g.random(outputs, scale=0.1), **window)

    x = g("Relu", conv(g.input("images", ["batch", 3, "height", "width"]), 3, width, 7, 2))
    x = g("MaxPool", x, kernel_shape=[3, 3], pads=[1] * 4, strides=[2, 2])
    for stride in (1, 1, 2, 1, 2, 1, 2, 1):
        inputs, width = width, width * stride
        main = conv(g("Relu", conv(x, inputs, width, 3, stride)), width, width, 3, 1)
        x = g("Relu", g("Add", main, conv(x, inputs, width, 1, 2) if stride > 1 else x))
    pooled = g("Flatten", g("GlobalAveragePool", x))
    weight = g.random(1000, width, scale=width**-0.5)
    return g.model(g("Gemm", pooled, weight, g.random(1000), transB=1))
