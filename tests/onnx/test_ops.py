"""Ops and forms that ONNX's node tests lack, against the CPU provider."""

import numpy as np
import pytest
from onnx_graphs import MICROSOFT, Builder
from support import assert_agrees, on_lanefold

RNG = np.random.default_rng(7)


def r(*shape):
    return RNG.standard_normal(shape, dtype=np.float32)


def ints(below, *shape, dtype=np.int64):
    return RNG.integers(below, size=shape).astype(dtype)


def f32(*values):
    return np.array(values, np.float32)


def case(op, *inputs, outputs=1, opset=18, tolerance=1e-5, **attributes):
    """Arrays are fed, and lists are constants. `outputs` is a count, or lists those wanted."""
    return pytest.param(op, inputs, outputs, opset, tolerance, attributes, id=op)


def contrib(*arguments, **options):
    return case(*arguments, domain=MICROSOFT, **options)


GATE = [r(2, 3, 4, 16), r(2, 3, 4, 16), r(2, 3, 16), r(4, 16), r(4, 16)]
HASH = [ints(50, 2, 9), ints(1 << 62, 3) | 1, ints(900, 4) + 1]
HASHING = {"max_ngram_size": 3, "n_head_per_ngram": 2, "pad_id": 5, "outputs": 2}
QKV = [r(2, 5, 16), r(2, 7, 16), r(2, 7, 8)]
KEPT = np.array([[1] * 7, [1] * 4 + [0] * 3], np.int32)
PAST = ["", "", "", r(2, 2, 3, 8), r(2, 2, 3, 8)]
TURNS = [r(9, 4), r(9, 4)]
EXTREMES = f32(-1e30, -89, -1e4, -1, -1e-6, 0, 1e-20, 0.999, 1, 1.001, 30, 1e5, np.inf, np.nan)

CASES = [
    contrib("EngramGate", *GATE),
    contrib("EngramGate", *GATE, r(4, 16), outputs=2, epsilon=0.1),
    contrib("NGramHashMapping", *HASH, **HASHING),
    contrib("NGramHashMapping", *HASH, ints(50, 2, 2), ints(99, 4), np.array(HASH[0][0, 3]),
            np.sort(ints(3, 2, 9, dtype=np.int32)), reset_on_eos=1, **HASHING),
    contrib("CausalConvWithState", r(2, 6, 9), r(6, 1, 4), outputs=2),
    contrib("CausalConvWithState", r(2, 9, 2, 3), r(6, 1, 3), r(6), r(2, 4, 2, 3), outputs=2,
            channels_last=1, dilation=2, activation="silu"),
    contrib("SkipLayerNormalization", r(2, 3, 8), r(3, 8), r(8), r(8), r(8), outputs=[0, 3]),
    contrib("SkipLayerNormalization", r(2, 3, 8), r(2, 3, 8), r(8)),
    contrib("SkipSimplifiedLayerNormalization", r(5, 8), r(5, 8), r(8), r(8), outputs=[0, 3]),
    case("SimplifiedLayerNormalization", r(2, 3, 8), r(3, 8), axis=1, epsilon=0.1),
    contrib("BiasGelu", r(3, 8), r(8)),
    contrib("FastGelu", r(3, 8), r(8)),
    contrib("FastGelu", r(3, 8)),
    contrib("Gelu", r(3, 8)),
    contrib("QuickGelu", r(3, 8)),
    contrib("RotaryEmbedding", r(2, 3, 16), ints(9, 2, 3), *TURNS),
    contrib("RotaryEmbedding", r(2, 2, 3, 8), np.array([4]), *TURNS, interleaved=1),
    contrib("RotaryEmbedding", r(2, 3, 24), ints(9, 2, 3), *TURNS, num_heads=2,
            rotary_embedding_dim=8),
    contrib("MultiHeadAttention", *QKV, r(40), KEPT, r(1, 2, 5, 7), num_heads=2, scale=0.3),
    contrib("MultiHeadAttention", *QKV, "", ints(2, 2, 5, 7, dtype=np.int32) | KEPT[:, None],
            num_heads=2),
    contrib("MultiHeadAttention", *[r(2, 5, 16) for _ in "qkv"], num_heads=2, unidirectional=1),
    contrib("MultiHeadAttention", *[r(2, 4, 16) for _ in "qkv"], *PAST, num_heads=2,
            unidirectional=1, outputs=3),
    contrib("MultiHeadAttention", r(2, 5, 16), r(2, 2, 7, 8), r(2, 2, 7, 8), r(48), num_heads=2),
    case("Gemm", r(5, 3), r(4, 5), r(3, 1), transA=1, transB=1, alpha=0.5, beta=2.0),
    case("Gemm", r(3, 50), r(50, 4).tolist(), r(4).tolist()),
    case("Gemm", r(3, 5), r(5, 4)),
    case("GatherND", r(3, 4, 5), ints(6, 2, 3, 2) - 3),
    case("GatherND", r(2, 4, 5), ints(4, 2, 3, 1), batch_dims=1),
    case("ScatterND", r(3, 4, 5), np.array([[0, -1], [2, 1]]), r(2, 5)),
    case("ScatterND", r(3, 4), np.array([[1], [1]]), r(2, 4), reduction="add"),
    case("ScatterElements", r(3, 4), np.array([[-1, 0, 1]]), r(1, 3)),
    case("ScatterElements", r(2, 4), ints(4, 2, 4), r(2, 4), axis=1, reduction="add"),
    case("Einsum", r(2, 3, 4), r(2, 4, 5), r(5), equation="...ij,...jk,k->...i"),
    case("Einsum", r(3, 3, 2), r(2, 4), equation="iij,ja"),
    case("Einsum", np.full((999, 2), 100, np.float16), np.full((2, 2), 1e-3, np.float16),
         equation="ij,jk->k", tolerance=1e-3),
    case("Conv", r(2, 6, 7, 8), r(4, 3, 3, 2), r(4), group=2, auto_pad="SAME_LOWER",
         strides=[2, 3]),
    case("Conv", r(2, 12, 9), r(12, 1, 7).tolist(), group=12, pads=[2, 3]),
    case("ConvTranspose", r(1, 4, 3, 4), r(4, 3, 3, 2), r(6), group=2, strides=[2, 1],
         pads=[1, 0, 0, 1]),
    case("Resize", r(1, 3, 4, 5), "", f32(1, 1, 2, 3), nearest_mode="floor",
         coordinate_transformation_mode="asymmetric"),
    case("Resize", r(1, 3, 6, 5), "", "", [1, 3, 4, 9], mode="linear"),
    case("Resize", r(1, 2, 4, 5), f32(1, 1, 1.5, 2), opset=10, mode="linear"),
    case("Resize", r(1, 1, 4, 10), f32(1, 1, 0.5, 0.3), opset=10),
    case("Upsample", r(1, 2, 3, 3), opset=7, scales=[1.0, 1.0, 2.0, 1.5]),
    case("Softmax", r(2, 3, 4), opset=11),
    case("Slice", r(4, 5), opset=9, starts=[1, -3], ends=[9, -1]),
    case("Slice", r(4, 0), [-1, -1], [-9, -9], [0, 1], [-2, -1]),
    case("Pad", r(3, 4), opset=10, pads=[1, -1, 0, 2], value=1.5),
    case("Clip", r(3, 4), opset=10, min=-0.5),
    case("Split", r(6, 2), opset=11, split=[2, 4], outputs=2),
    case("TopK", r(3, 9), opset=9, k=2, outputs=2),
    case("CumSum", ints(9, 3, 4), np.array(-1), exclusive=1, reverse=1),
    case("ReduceMean", ints(9, 3, 4, dtype=np.int32), [1]),
    case("LSTM", r(3, 2, 5), r(2, 16, 5), r(2, 16, 4), r(2, 32), "", r(2, 2, 4), r(2, 2, 4),
         hidden_size=4, direction="bidirectional", outputs=3),
    case("GRU", r(3, 2, 5), r(1, 12, 5), r(1, 12, 4), r(1, 24), hidden_size=4, direction="reverse",
         linear_before_reset=1, outputs=2),
]  # fmt: skip


@pytest.mark.parametrize(("op", "inputs", "outputs", "opset", "tolerance", "attributes"), CASES)
def test_it_agrees_with_the_cpu_provider(op, inputs, outputs, opset, tolerance, attributes):
    g, feeds, names = Builder(opset=opset), {}, []
    for index, value in enumerate(inputs):
        if isinstance(value, np.ndarray):
            feeds[f"x{index}"] = value
            value = g.input(f"x{index}", value.shape, value.dtype)
        elif isinstance(value, list) and np.asarray(value).dtype.kind == "f":
            value = np.asarray(value, np.float32)
        names.append(value)
    wanted = range(outputs) if isinstance(outputs, int) else outputs
    results = g.several(max(wanted) + 1, op, *names, **attributes)
    g.nodes[0].output[:] = [name if at in wanted else "" for at, name in enumerate(results)]
    assert_agrees(g.model(*(results[at] for at in wanted)), feeds, tolerance=tolerance)


@pytest.mark.parametrize(
    "op", ["Asin", "Acos", "Atan", "Sinh", "Cosh", "Asinh", "Acosh", "Atanh", "Softplus"]
)
def test_a_composed_function_holds_over_its_whole_range(op):
    g = Builder()
    (got,) = on_lanefold(g.model(g(op, g.input("x", None)))).run(None, {"x": EXTREMES})
    function = getattr(
        np, op.lower().replace("a", "arc", op[0] == "A"), lambda x: np.logaddexp(x, 0)
    )
    with np.errstate(all="ignore"):
        expected = function(EXTREMES.astype(np.float64)).astype(np.float32)
    np.testing.assert_allclose(got, expected, rtol=2e-5, atol=1e-37)
