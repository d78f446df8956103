"""Times llama.cpp on Vulkan, by the `llama-bench` on the PATH."""

import json
import subprocess
import tempfile
from pathlib import Path

import random_gguf
from protocol import report
from whole_runs import MIN_RUNS, Pace, model_parser
from workload import Workload

OPTIONS = ("--n-gpu-layers", "999", "--flash-attn", "1", "--threads", "4", "--output", "json")


def run_seconds(model: Path, workload: Workload, runs: int) -> list[float]:
    (tokens,) = workload.shape
    prompt, drawn = (tokens, 0) if workload.op == "prefill" else (0, tokens)
    sizes = f"--n-prompt {prompt} --n-gen {drawn} --repetitions {runs}".split()
    command = ["llama-bench", "--model", str(model), *sizes, *OPTIONS]
    (result,) = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    # With no GPU it runs on the CPU, and still names Vulkan as its back end.
    if not result["gpu_info"] or "Vulkan" not in result["backends"]:
        raise RuntimeError("llama-bench found no Vulkan GPU")
    return [nanoseconds / 1e9 for nanoseconds in result["samples_ns"]]


def median_seconds(model: Path, workload: Workload, pace: Pace) -> float:
    """It takes a number of runs and not a time, so each try sizes the next."""
    runs = MIN_RUNS
    while True:
        seconds = run_seconds(model, workload, runs)
        if (median := pace.median(seconds)) is not None:
            return median
        # A warm GPU is faster than the one that these runs had.
        runs = int(1.5 * (pace.warm_up + pace.timed) / min(seconds)) + MIN_RUNS + 1


def main() -> None:
    args = model_parser(__doc__).parse_args()
    with tempfile.TemporaryDirectory() as scratch:

        def microseconds(workload: Workload) -> float:
            name, kind = workload.options["model"], workload.options.get("weight", workload.dtype)
            model = Path(scratch) / f"{name}-{kind}.gguf"
            if not model.exists():
                random_gguf.write(model, args.configs[name], kind)
            return median_seconds(model, workload, Pace.of(args.quick)) * 1e6

        report(args.names, microseconds)


if __name__ == "__main__":
    main()
