"""What a benchmark's name, such as engram_gate/1x4096x4x5120/f16, asks a peer to run."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Workload:
    op: str
    shape: tuple[int, ...]
    dtype: str

    @staticmethod
    def parse(name: str) -> "Workload":
        op, shape, dtype = name.split("/")
        return Workload(op, tuple(map(int, shape.split("x"))), dtype)

    def input_shapes(self) -> list[tuple[int, ...]]:
        if self.op != "engram_gate":
            raise ValueError(f"the peers do not know {self.op}")
        batch, tokens, streams, width = self.shape
        return [self.shape, self.shape, (batch, tokens, width), (streams, width), (streams, width)]
