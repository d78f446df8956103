"""The manual's examples, run one after another."""

import re
import subprocess
import sys
from pathlib import Path

import onnx
from onnx_graphs import Builder

# What the examples leave to the reader.
GIVEN = """
import numpy as np
shape, values, got = [3], np.float32([1, 2, 3]), np.zeros(3, np.float32)
past = ort.OrtValue.ortvalue_from_numpy(values)
"""
CHECK = """
ort.copy_tensors([present], [ort.OrtValue.ortvalue_from_numpy(got)])
np.testing.assert_array_equal(got, -values)
"""


def test_the_examples_run(tmp_path):
    manual = (Path(__file__).parents[2] / "docs/onnx.md").read_text(encoding="utf-8")
    opening, binding = re.findall(r"```python\n(.*?)```", manual, re.DOTALL)
    g = Builder()
    model = g.model(g("Neg", g.input("past", [3])))
    model.graph.node[-1].output[0] = model.graph.output[0].name = "present"
    onnx.save(model, tmp_path / "model.onnx")
    # This process has already registered the plug-in.
    script = opening + GIVEN + binding + CHECK
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
