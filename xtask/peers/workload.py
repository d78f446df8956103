"""What a benchmark's name, such as rms_norm/16384x4096/f16, asks a peer to run."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Workload:
    op: str
    shape: tuple[int, ...]
    dtype: str

    @staticmethod
    def parse(name: str) -> "Workload":
        op, shape, dtype, *_ = name.split("/")
        return Workload(op, tuple(map(int, shape.split("x"))), dtype)

    def input_shapes(self) -> list[tuple[int, ...]]:
        """The shapes of the inputs that hold random values of the workload's dtype."""
        whole, row = self.shape, self.shape[-1:]
        if self.op == "engram_gate":
            batch, tokens, streams, width = whole
            return [whole, whole, (batch, tokens, width), (streams, width), (streams, width)]
        others = {
            "add": [whole],
            "bias_gelu": [row],
            "bias_gelu_tanh": [row],
            "rms_norm": [row],
            "rms_norm_residual": [whole, row],
            "layer_norm": [row, row],
            "layer_norm_residual": [whole, row, row],
        }
        return [whole, *others.get(self.op, [])]
