"""How a peer reports to compare.py: a line of JSON for each row, as soon as it is timed."""

import argparse
import json
import sys
from collections.abc import Callable, Iterable

from workload import Workload


def peer_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("names", nargs="+", metavar="NAME", help="a benchmark's whole name")
    parser.add_argument("--quick", action="store_true", help="time fewer batches")
    return parser


def report(names: Iterable[str], microseconds: Callable[[Workload], float]) -> None:
    """Times each row in turn. One that fails has no time, and does not stop the rest."""
    for name in names:
        us = None
        try:
            us = microseconds(Workload.parse(name))
        except Exception as error:
            print(f"error: {name}: {error!r}", file=sys.stderr, flush=True)
        print(json.dumps({"name": name, "us": us}), flush=True)


def parse_row(line: str) -> tuple[str, float | None] | None:
    """A row's name and time, or nothing for a line that some library printed."""
    if not line.startswith('{"name": '):
        return None
    row = json.loads(line)
    return row["name"], row["us"]
