"""Times Lanefold beside its peers on one GPU in one run, and prints a Markdown table.

Lanefold's benchmarks decide the rows. In a folder made by `cargo xtask peers --pack`, this finds
the binary, the Vulkan loader and the wheels beside itself.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent

# The peers take a quarter of a minute a row, so they run only the headline sizes.
PEER_SHAPES = ("1x4096x4x4096", "1x4096x4x5120")


def environment(scratch: str) -> dict[str, str]:
    """This process's environment, with a pack's loader and wheels put first."""
    env = {"XDG_RUNTIME_DIR": scratch, **os.environ}

    def prepend(variable: str, folder: Path | str) -> None:
        env[variable] = os.pathsep.join(filter(None, [str(folder), env.get(variable)]))

    if (HERE / "lib").is_dir():
        prepend("LD_LIBRARY_PATH", HERE / "lib")
    if wheels := sorted(HERE.glob("wheels/*.whl")):
        install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-index", "--no-deps"]
        subprocess.run([*install, "--target", scratch, *wheels], check=True, stdout=sys.stderr)
        prepend("PYTHONPATH", scratch)
    return env


def json_from(command: list[str], env: dict[str, str]) -> Any:
    """Each contender has a process, and so the whole GPU, to itself."""
    print("running", " ".join(command[:4]), file=sys.stderr, flush=True)
    done = subprocess.run(command, env=env, stdout=subprocess.PIPE, text=True, check=False)
    if done.returncode != 0:
        sys.exit(f"error: {' '.join(command[:2])} failed with status {done.returncode}")
    return json.loads(done.stdout)


def table(native: Any, baseline: Any, peers: dict[str, dict[str, float]]) -> str:
    def cell(value: float | None, digits: int) -> str:
        return "" if value is None else f"{value:.{digits}f}"

    header = ["benchmark", "µs", "of copy", "of copy, `baseline`", *(f"{p}, µs" for p in peers)]
    lines = [header, ["---"] + ["---:"] * (len(header) - 1)]
    for row, lowered in zip(native["results"], baseline["results"], strict=True):
        # Both against the native copy: under `baseline` the copy is windowed too, and slower.
        speeds = (it["gb_per_s"] for it in (row, lowered))
        shares = [cell(speed and speed / native["copy_gb_per_s"], 3) for speed in speeds]
        others = [cell(times.get(row["name"]), 1) for times in peers.values()]
        lines.append([row["name"], cell(row["us"], 1), *shares, *others])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("filter", nargs="?", default="", help="part of the benchmarks' names")
    parser.add_argument("--lanefold", default=str(HERE / "lanefold"), help="the binary to time")
    parser.add_argument("--json", type=Path, help="also write every figure to this file")
    args = parser.parse_args()

    with tempfile.TemporaryDirectory() as scratch:
        env = environment(scratch)
        bench = [args.lanefold, "bench", args.filter, "--json", "--profile"]
        native = json_from([*bench, "native"], env)
        if native["software"]:
            sys.exit(f"error: {native['device']} is not a GPU, so there is nothing to compare")
        baseline = json_from([*bench, "baseline"], env)
        names = [row["name"] for row in native["results"]]
        names = [name for name in names if name.split("/")[1] in PEER_SHAPES]
        peers: dict[str, dict[str, float]] = {}
        for script in ("torch_cuda.py", "ort_webgpu.py") if names else ():
            peers |= json_from([sys.executable, str(HERE / script), *names], env)

    print(f"{native['device']}, {native['driver']}")
    print(f"A copy moves {native['copy_gb_per_s']:.0f} GB/s.\n")
    print(table(native, baseline, peers))
    if args.json:
        args.json.write_text(json.dumps({"native": native, "baseline": baseline, "peers": peers}))


if __name__ == "__main__":
    main()
