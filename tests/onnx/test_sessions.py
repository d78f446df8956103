"""Whole graphs, partitions, values that stay on the device, and errors."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnxruntime as ort
import pytest
from onnx import TensorProto, helper
from onnx_graphs import MICROSOFT, Builder, bert, resnet18
from support import DEVICE, assert_agrees, assert_close, is_declined, on_cpu, on_lanefold

RNG = np.random.default_rng(3)


def texts(batch, tokens):
    mask = np.arange(tokens) < RNG.integers(1, tokens + 1, (batch, 1))
    return {"ids": RNG.integers(100, size=(batch, tokens)), "mask": mask.astype(np.int64)}


@pytest.mark.parametrize(
    ("dtype", "opset", "optimise", "tolerance"),
    [(np.float32, 14, True, 1e-5), (np.float32, 14, False, 1e-5), (np.float16, 17, True, 1e-2)],
)
def test_bert_at_changing_and_repeated_sizes(dtype, opset, optimise, tolerance):
    sizes = [(2, 9), (2, 9), (1, 70), (2, 9), (1, 70), (1, 1)]
    model, feeds = bert(2, 32, 2, dtype, opset, words=100), [texts(*size) for size in sizes]
    assert_agrees(model, *feeds, tolerance=tolerance, optimise=optimise)


def test_a_narrow_resnet():
    feeds = [{"images": RNG.standard_normal((2, 3, 40, 33), dtype=np.float32)} for _ in range(3)]
    assert_agrees(resnet18(np.float32, width=8), *feeds)


def test_threads_share_a_session():
    model, feeds = bert(1, 16, 2, np.float32, 17, words=100), [texts(2, 5) for _ in range(12)]
    ours, theirs = on_lanefold(model), on_cpu(model)
    with ThreadPoolExecutor(4) as pool:
        outputs = pool.map(lambda feed: ours.run(None, feed), feeds)
        for got, feed in zip(outputs, feeds, strict=True):
            assert_close(got, theirs.run(None, feed), 1e-5)


def test_what_is_declined_runs_on_the_host_between_the_rest():
    g = Builder()
    x = g("Tanh", g.input("x", [3, 4, 4]))
    y = g("Mul", x, g("Reshape", g("Det", x), [3, 1, 1]))
    z = g("Cast", g("Sqrt", g("Cast", g("Abs", y), to=TensorProto.DOUBLE)), to=TensorProto.FLOAT)
    model = g.model(g("Add", z, x), y)
    assert_agrees(model, *({"x": g.random(3, 4, 4)} for _ in range(3)), fallback=True)
    with pytest.raises(Exception) as refusal:
        on_lanefold(model)
    assert is_declined(refusal.value)


def test_a_branch_reads_values_of_the_graph_round_it():
    g = Builder()
    x, test = g("Exp", g.input("x", [80])), g.input("test", [], np.bool_)

    def branch(op):
        output = helper.make_tensor_value_info(op, TensorProto.FLOAT, [80])
        node = helper.make_node(op, [x, g.name(g.random(80))], [op])
        return helper.make_graph([node], op, [], [output])

    chosen = g("If", test, then_branch=branch("Add"), else_branch=branch("Mul"))
    feeds = [{"x": g.random(80), "test": np.array(flag)} for flag in (True, False)]
    assert_agrees(g.model(g("Sub", chosen, x)), *feeds, fallback=True)


@pytest.mark.parametrize(
    ("op", "inputs", "attributes"),
    [
        ("ScatterElements", [[[0, 0, 1, 1]], np.ones((1, 4), np.float32)], {"reduction": "max"}),
        ("Dropout", [0.5, True], {}),
        ("Cast", [], {"to": TensorProto.INT16}),
    ],
)
def test_an_unsupported_attribute_or_dtype_is_declined(op, inputs, attributes):
    g = Builder(opset=18)
    with pytest.raises(Exception) as refusal:
        on_lanefold(g.model(g(op, g.input("x", [2, 4]), *inputs, **attributes)))
    assert is_declined(refusal.value)


def on_device(array):
    memory = DEVICE.memory_info(ort.OrtDeviceMemoryType.DEFAULT)
    value = ort.OrtValue.ortvalue_from_shape_and_type(array.shape, array.dtype, memory_info=memory)
    ort.copy_tensors([ort.OrtValue.ortvalue_from_numpy(array)], [value])
    return value


def on_host(value):
    array = np.empty(value.shape(), np.float32)
    ort.copy_tensors([value], [ort.OrtValue.ortvalue_from_numpy(array)])
    return array


def test_a_cache_stays_on_the_device_from_step_to_step():
    g = Builder()
    x, past = g.input("x", [1, 1, 16]), [g.input(name, [1, 2, "past", 8]) for name in "kv"]
    options = {"num_heads": 2, "domain": MICROSOFT}
    names = g.several(3, "MultiHeadAttention", x, x, g("Neg", x), "", "", "", *past, **options)
    ours, theirs = on_lanefold(g.model(*names)), on_cpu(g.model(*names))
    expected = [g.random(1, 2, 1, 8) for _ in "kv"]
    cache = [on_device(array) for array in expected]
    for length in range(2, 6):
        token, binding = g.random(1, 1, 16), ours.io_binding()
        binding.bind_cpu_input("x", token)
        binding.bind_output(names[0])
        grown = [on_device(np.zeros((1, 2, length, 8), np.float32)) for _ in "kv"]
        for name, old, output, new in zip("kv", cache, names[1:], grown, strict=True):
            binding.bind_ortvalue_input(name, old)
            binding.bind_ortvalue_output(output, new)
        ours.run_with_iobinding(binding)
        output, *expected = theirs.run(None, {"x": token, "k": expected[0], "v": expected[1]})
        assert_close([binding.get_outputs()[0].numpy()], [output], 1e-5)
        cache = grown
    assert_close([on_host(value) for value in cache], expected, 0)


def test_an_output_may_be_bound_over_an_input():
    g = Builder()
    x, start = g.input("x", [3, 3]), g.random(3, 3)
    names = [g("Neg", x), g("Transpose", x)]
    session, state, other = on_lanefold(g.model(*names)), on_device(start), on_device(start)
    binding = session.io_binding()
    binding.bind_ortvalue_input("x", state)
    binding.bind_ortvalue_output(names[0], state)
    binding.bind_ortvalue_output(names[1], other)
    session.run_with_iobinding(binding)
    assert_close([on_host(state), on_host(other)], [-start, start.T], 0)


def test_a_failure_is_an_error_and_the_session_goes_on():
    g = Builder()
    rows = g("Gather", g.random(30, 4), g.input("ids", None, np.int64))
    session = on_lanefold(g.model(g("Add", rows, g.input("x", None))))
    good = {"ids": np.array([-1, 2]), "x": g.random(2, 4)}
    (before,) = session.run(None, good)
    for change, message in [
        ({"ids": np.array([30, 0])}, "index holds a value that is out of range"),
        ({"x": g.random(3, 4)}, r"Add node `Add1`: shapes \[2, 4\] and \[3, 4\] do not broadcast"),
    ]:
        with pytest.raises(Exception, match=message):
            session.run(None, good | change)
        assert_close(session.run(None, good), [before], 0)


def test_with_no_adapter_it_warns_and_offers_no_device():
    script = """
import onnxruntime as ort, onnxruntime_ep_lanefold as plugin
ort.register_execution_provider_library("lanefold", plugin.get_library_path())
assert plugin.get_ep_name() not in [device.ep_name for device in ort.get_ep_devices()]
ort.unregister_execution_provider_library("lanefold")
"""
    environment = os.environ | {"LANEFOLD_DEVICE": "unheard of"}
    done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True)
    assert done.returncode == 0, done.stderr
    assert b"no adapter matches `unheard of`" in done.stderr
