"""Every feature, through Python and the command line, on a usual input and on ten times that, beside its peers.

python benchmarks/speed.py DATA [--only NAME ...] [--scales 1 10] [--device cuda]

On a GPU, it leaves out what needs Open3D, KISS-Matcher or pycolmap.
"""

import argparse
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import median

import throughput
from cases import CASES, Given
from timing import in_turn, print_heading, print_row, run_command, seconds_of, with_peak


def shown(seconds: float) -> str:
    return f"{1000 * seconds:.0f} ms" if seconds < 1 else f"{seconds:.1f} s"


def measure(name: str, data: Path, scale: int, device: str) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        if not (case := CASES[name](Given(data, Path(scratch), scale, device))):
            return
        first_run, memory = with_peak(case.ours)
        peers = case.peers()
        times = in_turn([case.ours, *peers.values()], [first_run, *map(seconds_of, peers.values())])
        ours, *theirs = (seconds / case.count for seconds in times)
        command = ""
        if case.command:
            runs = [run_command(*case.command) for _ in range(3 if ours < 2 else 1)]
            command = f"{shown(median(run[0] for run in runs))}, {runs[0][1]:.1f} GB"
    ratios = (f"{peer}: {shown(own)}, **{own / ours:.1f}x**" for peer, own in zip(peers, theirs, strict=True))
    print_row(f"`{name}`", case.given, f"{shown(ours)}, {memory:.1f} GB", command, "; ".join(ratios))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", nargs="+", choices=[*CASES, "throughput"], default=[*CASES, "throughput"])
    parser.add_argument("--scales", nargs="+", type=int, choices=(1, 10), default=(1, 10))
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()
    print_heading("Feature", "Input", "Python", "Command", "Peers' time, and over ours")
    seconds, memory = sorted(run_command("--help") for _ in range(5))[2]
    print_row("`--help`", "", "", f"{shown(seconds)}, {memory:.2f} GB", "")
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as fresh:
        for name in (name for name in CASES if name in options.only):
            for scale in options.scales:
                fresh.submit(measure, name, options.data, scale, options.device).result()
    if "throughput" in options.only:
        throughput.report(options.data, options.device)


if __name__ == "__main__":
    main()
