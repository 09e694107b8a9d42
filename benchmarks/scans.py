"""Whole registrations from small to large, through Python and the command line; and training throughput.

python benchmarks/scans.py DATA [--device cuda]
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import yaml
from speed import median_ms

import pointnet_desc as pnd
from pointnet_desc.io.cloud_records import encode_ply
from pointnet_desc.training.config import load_config

PAIRS = {
    "bunny": ("scans/bunny/bun045.ply", "scans/bunny/bun000.ply"),
    "3DMatch": ("3dmatch/7-scenes-redkitchen/cloud_bin_2.ply", "3dmatch/7-scenes-redkitchen/cloud_bin_0.ply"),
    "hall": ("files/clouds/room_scan2.pcd", "files/clouds/room_scan1.pcd"),
    "lidar": ("scans/lidar/source.ply", "scans/lidar/target.ply"),
    "object in scene": ("files/clouds/milk.pcd", "files/clouds/milk_cartoon_all_small_clorox.pcd"),
}


def write_large(original: Path, path: Path) -> Path:
    """Two million points around the original's, and one 10 km away."""
    random, cloud = np.random.default_rng(0), pnd.read_cloud(original)
    points = cloud[random.integers(len(cloud), size=2_000_000)] + random.normal(0, 0.005, (2_000_000, 3))
    path.write_bytes(encode_ply(np.vstack([points, [1e4, 0, 0]])))
    return path


def run_command(*arguments: object) -> tuple[float, float]:
    """Seconds, and the peak memory in GB."""
    start = time.perf_counter()
    command = [sys.executable, "-m", "pointnet_desc", *map(str, arguments)]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"failed: {' '.join(command)}")
    return time.perf_counter() - start, usage.ru_maxrss * (1e-9 if sys.platform == "darwin" else 1024e-9)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--width", type=float, default=1, help="of the published networks")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        pairs = {label: [options.data / file for file in files] for label, files in PAIRS.items()}
        pairs["2 million"] = [write_large(file, folder / file.name) for file in pairs["3DMatch"]]
        # First, while this process is small: a child's peak memory starts from its parent's.
        flags = ("--out", folder, "--overwrite", "--device", options.device)
        commands = {label: run_command("register", *files, *flags) for label, files in pairs.items()}
        model = pnd.load("scan", options.device)
        for label, files in pairs.items():
            job = partial(pnd.register, *(clouds := [pnd.read_cloud(file) for file in files]), model)
            sizes = f"{max(map(len, clouds)):8} points  voxel {job().voxel_size:6g}"
            seconds, memory = commands[label]
            print(f"{label:16} {sizes}  {median_ms([job] * 5):5.0f} ms  command {seconds:.1f} s, {memory:.2f} GB")
        for config in ("scan", "3dmatch", "3dmatch-deep"):
            values = {"base": config, "pairs": {"scans": 40, "generated_scenes": 0}}
            values |= {} if config == "scan" else {"network": {"width": options.width}}
            (folder / "run.yaml").write_text(yaml.safe_dump(values))
            arguments = {"config": folder / "run.yaml", "minutes": 0.2, "device": options.device, "overwrite": True}
            scores = pnd.train(options.data / "rgbd" / "train" / "office", folder, **arguments).scores
            batch = load_config(config).pairs
            grids = 2 * batch.overlaps * batch.points * scores["steps"]
            print(f"training {config}: {grids / scores['seconds']:.0f} grids a second")


if __name__ == "__main__":
    main()
