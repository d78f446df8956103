"""ONNX's own node tests, which the onnx package generates."""

import ctypes
import warnings
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
from onnx.backend.test.case.node import collect_testcases
from onnx.backend.test.runner import Runner
from support import is_declined, on_cpu, on_lanefold

# They expect what NumPy gets with f16 intermediates, which lose more than the tests allow.
LOSSY = ["test_attention_4d_causal_fp16", "test_attention_4d_causal_fp16_expanded"]


def array(value):
    is_proto = isinstance(value, onnx.TensorProto)
    return onnx.numpy_helper.to_array(value) if is_proto else np.asarray(value)


def run(session, feeds):
    """By way of raw bytes, as `session.run` has no bfloat16."""
    values = {
        name: ort.OrtValue.ortvalue_from_numpy_with_onnx_type(
            feed, onnx.helper.np_dtype_to_tensor_dtype(feed.dtype)
        )
        for name, feed in feeds.items()
    }
    for output in session.run_with_ort_values(None, values):
        data = ctypes.string_at(output.data_ptr(), output.tensor_size_in_bytes())
        dtype = onnx.helper.tensor_dtype_to_np_dtype(output.element_type())
        yield np.frombuffer(data, dtype).reshape(output.shape())


def cannot_load(model):
    try:
        on_cpu(model)
    except Exception:
        return True
    return False


def passes(case):
    """False if the plug-in declines it, or ONNX Runtime cannot load it. A wrong answer raises."""
    try:
        session = on_lanefold(case.model)
    except Exception as error:
        if is_declined(error) or ("Lanefold" not in str(error) and cannot_load(case.model)):
            return False
        raise
    names = [value.name for value in case.model.graph.input]
    # A second run is recorded and replayed, where it can be.
    for inputs, outputs in 2 * list(case.data_sets):
        feeds = {name: array(value).copy() for name, value in zip(names, inputs, strict=True)}
        got, expected = list(run(session, feeds)), [array(output) for output in outputs]
        Runner.assert_similar_outputs(expected, got, case.rtol, case.atol)
    return True


def test_every_claimed_node_test_passes_and_the_manual_counts_them():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cases = collect_testcases(None)
    passed, failures = 0, []
    for case in cases:
        try:
            passed += case.name not in LOSSY and passes(case)
        except Exception as error:
            failures.append(f"{case.name}: {' '.join(str(error).split())[:400]}")
    assert not failures, "\n".join(failures)
    assert passed >= 1100
    manual = (Path(__file__).parents[2] / "docs/onnx.md").read_text(encoding="utf-8")
    assert f"{passed:,} of the {len(cases):,}" in manual, f"{passed} of {len(cases)} pass"
