"""What the peers of whole models share: their arguments, and the method of `lanefold bench`."""

import argparse
import json
import statistics
from collections.abc import Iterable
from dataclasses import dataclass

from protocol import peer_parser
from workload import HEAT_UP_SECONDS, WARM_UP_SECONDS

TIMED_SECONDS, QUICK_TIMED_SECONDS = 0.51, 0.07
MIN_RUNS = 3


def model_parser(description: str | None) -> argparse.ArgumentParser:
    parser = peer_parser(description)
    parser.add_argument("--configs", type=json.loads, required=True, help="JSON, by model name")
    return parser


@dataclass(frozen=True)
class Pace:
    warm_up: float
    timed: float

    @staticmethod
    def of(quick: bool) -> "Pace":
        if quick:
            return Pace(WARM_UP_SECONDS, QUICK_TIMED_SECONDS)
        return Pace(HEAT_UP_SECONDS, TIMED_SECONDS)

    def median(self, run_seconds: Iterable[float]) -> float | None:
        """The median of the runs that follow the warm-up, if there are enough of them."""
        warmed, timed = 0.0, list[float]()
        for seconds in run_seconds:
            if warmed < self.warm_up:
                warmed += seconds
                continue
            timed.append(seconds)
            if len(timed) >= MIN_RUNS and sum(timed) >= self.timed:
                return statistics.median(timed)
        return None
