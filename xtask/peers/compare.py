"""Times Lanefold beside its peers on one GPU in one run, and prints a Markdown table.

Lanefold's benchmarks decide the rows. In a folder made by `cargo xtask peers --pack`, this finds
the binary, the Vulkan loader, llama.cpp and the wheels beside itself.
"""

import argparse
import json
import os
import signal
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path
from typing import Any

from figures import Figures
from peers import Peer, peers
from protocol import parse_row
from workload import Workload

HERE = Path(__file__).resolve().parent
STARTED = time.monotonic()


def log(message: str) -> None:
    print(f"[{time.monotonic() - STARTED:3.0f} s] {message}", file=sys.stderr, flush=True)


def environment(scratch: str) -> dict[str, str]:
    """This process's environment, with what a pack holds put first."""
    # The figures are those of Lanefold's defaults, unless the variable asks for a tuning file.
    env = {"XDG_RUNTIME_DIR": scratch, "LANEFOLD_TUNING": "off", **os.environ}

    def prepend(variable: str, folder: Path | str) -> None:
        env[variable] = os.pathsep.join(filter(None, [str(folder), env.get(variable)]))

    if (HERE / "lib").is_dir():
        prepend("LD_LIBRARY_PATH", HERE / "lib")
    if (HERE / "llama.tar.xz").is_file():
        with tarfile.open(HERE / "llama.tar.xz") as archive:
            archive.extractall(Path(scratch, "llama"), filter="data")
        prepend("PATH", Path(scratch, "llama", "bin"))
    if wheels := sorted(HERE.glob("wheels/*.whl")):
        install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-index", "--no-deps"]
        subprocess.run([*install, "--target", scratch, *wheels], check=True, stdout=sys.stderr)
        prepend("PYTHONPATH", scratch)
    return env


def bench(args: argparse.Namespace, filters: list[str], profile: str, env: dict[str, str]) -> Any:
    """Lanefold's report, if it made one. It does even when some rows fail."""
    log(f"running Lanefold under {profile}")
    command = [args.lanefold, "bench", *filters, "--json", "--profile", profile]
    command += ["--quick"] if args.quick else []
    done = subprocess.run(command, env=env, stdout=subprocess.PIPE, text=True, check=False)
    if done.returncode != 0:
        log(f"error: Lanefold ended with status {done.returncode}")
    return json.loads(done.stdout) if done.stdout else None


def peer_command(peer: Peer, native: Any) -> list[str]:
    command = [sys.executable, str(HERE / peer.script), *peer.flags, *["--quick"] * native["quick"]]
    if peer.runs_models:
        rows = [row for row in native["results"] if "config" in row]
        configs = {Workload.parse(row["name"]).options["model"]: row["config"] for row in rows}
        command += ["--configs", json.dumps(configs)]
    return command


def time_peer(peer: Peer, times: dict[str, float | None], native: Any, env: dict[str, str]) -> None:
    """Fills in `times`. Each contender has a process, and so the whole GPU, to itself."""
    command = peer_command(peer, native)
    pending = list(times)
    while pending:
        log(f"running {peer.title} on {len(pending)} rows")
        before = len(pending)
        with subprocess.Popen(
            [*command, *pending], env=env, stdout=subprocess.PIPE, text=True, errors="replace"
        ) as process:
            try:
                for name, us in filter(None, map(parse_row, process.stdout or ())):
                    times[name] = us
                    pending.remove(name)
            except KeyboardInterrupt:
                process.kill()
                raise
        if not pending:
            return
        log(f"error: {peer.title} ended with status {process.returncode} on {pending[0]}")
        # One that timed nothing probably cannot start. Another may get past the row that killed it.
        pending = pending[1:] if len(pending) < before else []


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("filters", nargs="*", metavar="FILTER", help="part of a benchmark's name; any may match")
    add("--lanefold", default=str(HERE / "lanefold"), help="the binary to time")
    add("--quick", action="store_true", help="time fewer batches of every contender")
    add("--baseline", action="append", metavar="FILTER", help="also time these under `baseline`")
    add("--compile-all", action="store_true", help="time torch.compile on more than the Engram ops")
    add("--json", type=Path, help="also write every figure to this file")
    add("--providers", action="store_true", help="compare the ONNX Runtime plug-ins instead")
    return parser.parse_intermixed_args()


def main() -> None:
    args = arguments()
    # Being stopped at a time limit, like an interrupt, still gives the figures so far.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with tempfile.TemporaryDirectory() as scratch:
        env = environment(scratch)
        if args.providers:
            script = [sys.executable, str(HERE / "providers.py"), *args.filters]
            sys.exit(subprocess.run(script, env=env, check=False).returncode)
        native = bench(args, args.filters, "native", env)
        if native is None:
            sys.exit(1)
        if native["software"]:
            sys.exit(f"error: {native['device']} is not a GPU, so there is nothing to compare")
        figures, names = Figures(native), [row["name"] for row in native["results"]]
        try:
            figures.save(args.json)
            if args.baseline:
                figures.baseline = bench(args, args.baseline, "baseline", env)
            for peer in peers(args.compile_all):
                if times := dict.fromkeys(filter(peer.runs, names)):
                    figures.peers[peer.title] = times
                    time_peer(peer, times, native, env)
                    figures.save(args.json)
        except KeyboardInterrupt:
            sys.exit("error: interrupted")
        finally:
            log("done")
            print(figures.markdown(), flush=True)
            figures.save(args.json)
    if figures.any_failed() or (args.baseline and not figures.baseline):
        sys.exit("error: some rows failed")


if __name__ == "__main__":
    main()
