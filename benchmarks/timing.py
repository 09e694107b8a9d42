"""How the benchmarks take time and memory. Memory is read from Linux's /proc."""

import re
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

Job = Callable[[], object]
_ENOUGH_SECONDS, _MOST_ROUNDS = 8, 9
# The peak that a parent is told of starts from the parent's own, so the child reports it.
_COMMAND = """import atexit, sys
from pointnet_desc.cli import main
atexit.register(lambda: print(open("/proc/self/status").read()))
sys.exit(main(sys.argv[1:]))"""


def seconds_of(job: Job) -> float:
    start = time.perf_counter()
    job()
    return time.perf_counter() - start


def median_ms(jobs: list[Job]) -> float:
    """After the first one has warmed up."""
    jobs[0]()
    return 1000 * median(map(seconds_of, jobs))


def in_turn(jobs: list[Job], first_runs: list[float]) -> list[float]:
    """Median seconds, over rounds in which all meet the same machine. Of long jobs, the first runs are all there is."""
    count = min(int(_ENOUGH_SECONDS / sum(first_runs) * len(jobs)), _MOST_ROUNDS)
    rounds = [[seconds_of(job) for job in jobs] for _ in range(count)] or [first_runs]
    return [median(column) for column in zip(*rounds, strict=True)]


def _peak_gb(status: str) -> float:
    return int(re.findall(r"VmHWM:\s*(\d+)", status)[-1]) * 1024e-9


def with_peak(job: Job) -> tuple[float, float]:
    """Seconds, and the process's peak memory in GB meanwhile."""
    Path("/proc/self/clear_refs").write_text("5")
    return seconds_of(job), _peak_gb(Path("/proc/self/status").read_text())


def run_command(*arguments: object) -> tuple[float, float]:
    """Seconds of `pointnet-desc` from its start to its exit, and its peak memory in GB."""
    start = time.perf_counter()
    done = subprocess.run([sys.executable, "-c", _COMMAND, *map(str, arguments)], capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"pointnet-desc {arguments[0]} exited with {done.returncode}: {done.stderr[-300:]}")
    return time.perf_counter() - start, _peak_gb(done.stdout)


def print_row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def print_heading(*cells: str) -> None:
    print()
    print_row(*cells)
    print("|" + "---|" * len(cells))
