"""Lanefold as a plug-in execution provider of ONNX Runtime."""

import sys
from pathlib import Path

__all__ = ["get_ep_name", "get_ep_names", "get_library_path"]

_STEM = "onnxruntime_providers_lanefold"
_FILES = {"win32": f"{_STEM}.dll", "darwin": f"lib{_STEM}.dylib"}


def get_library_path() -> str:
    """The library to pass to `onnxruntime.register_execution_provider_library`."""
    return str(Path(__file__).with_name(_FILES.get(sys.platform, f"lib{_STEM}.so")))


def get_ep_name() -> str:
    """The `ep_name` of Lanefold's entry in `onnxruntime.get_ep_devices()`."""
    return "LanefoldExecutionProvider"


def get_ep_names() -> list[str]:
    """Every provider in the library."""
    return [get_ep_name()]
