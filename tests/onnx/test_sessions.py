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


def test_an_index_that_follows_from_shapes_is_wrong_in_every_run():
    g = Builder()
    x = g.input("x", ["tokens", 4])
    places = g("Range", 0, g("Gather", g("Shape", x), 0), 1)
    x = g("Add", g("Gather", g.random(32, 4), places), x)
    for _ in range(5):
        x = g("Sin", x)
    session = on_lanefold(g.model(x))
    for _ in range(4):
        with pytest.raises(Exception, match="out of range"):
            session.run(None, {"x": g.random(40, 4)})


@pytest.mark.parametrize("parallel", [False, True])
def test_a_wrong_index_fails_its_own_run_when_nothing_is_read(parallel):
    g = Builder()
    rows = g("Gather", g.random(30, 4), g.input("ids", [1], np.int64))
    others = [g("Det", g.input(name, [2, 2])) for name in "ab"]
    session = on_lanefold(g.model(*others, rows), fallback=True, parallel=parallel)
    binding, output = session.io_binding(), on_device(g.random(1, 4))
    binding.bind_ortvalue_output(rows, output)
    for name, other in zip("ab", others, strict=True):
        binding.bind_cpu_input(name, g.random(2, 2))
        binding.bind_output(other)
    for _ in range(3):
        binding.bind_cpu_input("ids", np.array([30]))
        with pytest.raises(Exception, match="out of range"):
            session.run_with_iobinding(binding)
        binding.bind_cpu_input("ids", np.array([29]))
        session.run_with_iobinding(binding)


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "message"),
    [
        ("MultiHeadAttention", 2 * [[1, 5, 8]], {"unidirectional": 1}, "one new key"),
        ("RotaryEmbedding", [[1], [4, 4], [4, 4]], {"rotary_embedding_dim": 4}, "a width of 2"),
    ],
)
def test_a_shape_with_no_agreed_meaning_is_an_error(op, inputs, attributes, message):
    g = Builder()
    constants = [np.array([1]) if shape == [1] else g.random(*shape) for shape in inputs]
    x = g(op, g.input("x", [1, 3, 8]), *constants, num_heads=1, domain=MICROSOFT, **attributes)
    with pytest.raises(Exception, match=message):
        on_lanefold(g.model(x)).run(None, {"x": g.random(1, 3, 8)})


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
