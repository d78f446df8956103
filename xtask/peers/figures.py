"""The results of a comparison, as a Markdown table and as JSON."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

FAILED = "failed"


@dataclass
class Figures:
    # The reports of `lanefold bench --json` under two profiles.
    native: Any
    baseline: Any = None
    # Each peer's µs for the rows that it runs, with None where it failed.
    peers: dict[str, dict[str, float | None]] = field(default_factory=dict)

    def save(self, path: Path | None) -> None:
        if path:
            path.write_text(json.dumps(asdict(self)))

    def any_failed(self) -> bool:
        lowered = self.baseline["results"] if self.baseline else []
        in_table = any(FAILED in cells for cells in self.columns().values())
        return in_table or any("error" in row for row in lowered)

    def markdown(self) -> str:
        columns = self.columns()
        rule = ["---"] + ["---:"] * (len(columns) - 1)
        rows = [list(columns), rule, *zip(*columns.values(), strict=True)]
        lines = [
            f"{self.native['device']}, {self.native['driver']}",
            f"A copy moves {self.native['copy_gb_per_s']:.0f} GB/s.",
        ]
        if self.native["quick"]:
            lines.append("This is a quick run of few batches: good for tuning, not for quoting.")
        return "\n".join([*lines, "", *(f"| {' | '.join(row)} |" for row in rows)])

    def columns(self) -> dict[str, list[str]]:
        names = [row["name"] for row in self.native["results"]]
        columns = {
            "benchmark": names,
            "µs": [time_cell(row.get("us")) for row in self.native["results"]],
            "of copy": self.shares(self.native, names),
        }
        rows = self.native["results"]
        if any("precision" in row for row in rows):
            rates = [row.get("tflop_per_s") for row in rows]
            columns["TFLOP/s"] = [f"{rate:.1f}" if rate else "" for rate in rates]
            columns["precision"] = [row.get("precision", "") for row in rows]
        if any("tokens_per_s" in row for row in rows):
            rates = [row.get("tokens_per_s") for row in rows]
            columns["tokens/s"] = [f"{rate:.0f}" if rate else "" for rate in rates]
        if self.baseline:
            lowered = {row["name"]: row.get("us") for row in self.baseline["results"]}
            columns["µs, `baseline`"] = time_cells(lowered, names)
            columns["of copy, `baseline`"] = self.shares(self.baseline, names)
        for title, times in self.peers.items():
            columns[f"{title}, µs"] = time_cells(times, names)
        return columns

    def shares(self, report: Any, names: list[str]) -> list[str]:
        """Always against the native copy: under `baseline` the copy is windowed too, and slower."""

        def cell(row: Any) -> str:
            if "us" not in row:
                return FAILED
            speed = row.get("gb_per_s")
            return f"{speed / self.native['copy_gb_per_s']:.3f}" if speed else ""

        cells = {row["name"]: cell(row) for row in report["results"]}
        return [cells.get(name, "") for name in names]


def time_cells(times: dict[str, float | None], names: list[str]) -> list[str]:
    return [time_cell(times[name]) if name in times else "" for name in names]


def time_cell(us: float | None) -> str:
    return FAILED if us is None else f"{us:.1f}"
