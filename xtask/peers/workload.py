"""What a benchmark's name, such as rms_norm/16384x4096/f16, asks a peer to run."""

from dataclasses import dataclass

WARM_UP_SECONDS, HEAT_UP_SECONDS = 0.6, 2.0
FEW_ROWS = 16
CONV_TAPS = 4


@dataclass(frozen=True)
class Workload:
    op: str
    shape: tuple[int, ...]
    dtype: str
    # What follows the dtype. An option that takes no value has "".
    options: dict[str, str]

    @staticmethod
    def parse(name: str) -> "Workload":
        op, shape, dtype, *rest = name.split("/")
        options = {key: value for key, _, value in (it.partition("=") for it in rest)}
        return Workload(op, tuple(map(int, shape.split("x"))), dtype, options)

    def warm_up_seconds(self, quick: bool) -> float:
        """As in `lanefold bench`: arithmetic takes seconds to bring a card to its power limit."""
        rows_axis = {"matmul": 0, "attention": 2}.get(self.op)
        arithmetic = rows_axis is not None and self.shape[rows_axis] > FEW_ROWS
        return HEAT_UP_SECONDS if arithmetic and not quick else WARM_UP_SECONDS

    def input_shapes(self) -> list[tuple[int, ...]]:
        """The shapes of the inputs that hold random values of the workload's dtype."""
        whole, row = self.shape, self.shape[-1:]
        if self.op.startswith("engram_gate"):
            batch, tokens, streams, width = whole
            scales = [(streams, width)] * (3 if "normed" in self.options else 2)
            d_output = [whole] if self.op.endswith("backward") else []
            return [whole, whole, (batch, tokens, width), *scales, *d_output]
        if self.op == "causal_conv":
            batch, _, channels = whole
            state = (CONV_TAPS - 1) * int(self.options.get("dilation", 1))
            return [whole, (channels, 1, CONV_TAPS), (batch, state, channels)]
        if self.op == "matmul":
            m, n, k = whole
            bias = [(n,)] if "bias" in self.options else []
            return [(m, k), (k, n) if "kn" in self.options else (n, k), *bias]
        if self.op == "attention":
            batch, heads, tokens, size = whole
            keys = int(self.options.get("cache", tokens))
            key = (batch, keys, int(self.options.get("kv_heads", heads)), size)
            return [(batch, tokens, heads, size), key, key]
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
