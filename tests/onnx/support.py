"""Sessions on the installed plug-in, and on the CPU provider that it is compared with."""

import numpy as np
import onnxruntime as ort
import onnxruntime_ep_lanefold as plugin

ort.set_default_logger_severity(4)
ort.register_execution_provider_library("lanefold", plugin.get_library_path())
(DEVICE,) = (device for device in ort.get_ep_devices() if device.ep_name == plugin.get_ep_name())


def _source(model):
    return model if isinstance(model, str) else model.SerializeToString()


def on_lanefold(model, *, fallback=False, optimise=True, parallel=False):
    options = ort.SessionOptions()
    if parallel:
        options.execution_mode = ort.ExecutionMode.ORT_PARALLEL
    options.add_provider_for_devices([DEVICE], {})
    options.add_session_config_entry("session.disable_cpu_ep_fallback", str(int(not fallback)))
    if not optimise:
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    # Otherwise a session or a run that fails is tried again on the CPU.
    return ort.InferenceSession(_source(model), options, enable_fallback=False)


def on_cpu(model):
    return ort.InferenceSession(_source(model), providers=["CPUExecutionProvider"])


def is_declined(error):
    return "fallback to CPU EP has been explicitly disabled" in str(error)


def assert_close(got, expected, tolerance):
    """Floats may be out by `tolerance` of the largest finite one."""
    for ours, theirs in zip(got, expected, strict=True):
        if theirs.dtype.kind == "f":
            scale = np.abs(theirs[np.isfinite(theirs)]).max(initial=0)
            np.testing.assert_allclose(ours, theirs, 0, tolerance * float(scale), strict=True)
        else:
            np.testing.assert_array_equal(ours, theirs, strict=True)


def assert_agrees(model, *feeds, tolerance=1e-5, **options):
    ours, theirs = on_lanefold(model, **options), on_cpu(model)
    for feed in feeds:
        assert_close(ours.run(None, feed), theirs.run(None, feed), tolerance)
