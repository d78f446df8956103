"""ONNX's own node tests, which the onnx package generates."""

import re
import warnings
from pathlib import Path

import numpy as np
import onnx
from onnx.backend.test.case.node import collect_testcases
from support import is_declined, on_cpu, on_lanefold

# These expect what NumPy gets with f16 intermediates, which lose more than the tests allow.
LOSSY = re.compile(r"attention_4d_causal_fp16|logsoftmax_small_log_probability_float16.*expanded")


def array(value):
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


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
        feeds = {name: np.asarray(array(value)) for name, value in zip(names, inputs, strict=True)}
        for got, expected in zip(session.run(None, feeds), map(array, outputs), strict=True):
            expected = np.asarray(expected)
            if expected.dtype.kind == "f":
                np.testing.assert_allclose(got, expected, case.rtol, case.atol, strict=True)
            else:
                np.testing.assert_array_equal(got, expected, strict=True)
    return True


def has_numpy_types(case):
    """ONNX Runtime's `run` takes and gives no bfloat16."""
    values = [*case.model.graph.input, *case.model.graph.output]
    return all(value.type.tensor_type.elem_type != onnx.TensorProto.BFLOAT16 for value in values)


def test_every_claimed_node_test_passes_and_the_manual_counts_them():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cases = collect_testcases(None)
    passed, failures = 0, []
    for case in filter(has_numpy_types, cases):
        try:
            passed += not LOSSY.search(case.name) and passes(case)
        except Exception as error:
            failures.append(f"{case.name}: {' '.join(str(error).split())[:400]}")
    assert not failures, "\n".join(failures)
    assert passed >= 1100
    manual = (Path(__file__).parents[2] / "docs/onnx.md").read_text(encoding="utf-8")
    assert f"{passed:,} of the {len(cases):,}" in manual, f"{passed} of {len(cases)} pass"
