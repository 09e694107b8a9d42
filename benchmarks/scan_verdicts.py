"""How often `register` accepts unrelated clouds: fragments of different scenes, and different generated rooms.

python benchmarks/scan_verdicts.py DATA [SEED]
"""

import sys
from functools import cache
from itertools import combinations
from pathlib import Path

import numpy as np

import pointnet_desc as pnd
from pointnet_desc.core.hardware import serial_numpy
from pointnet_desc.core.progress import progress
from pointnet_desc.pipeline.mining import Frame
from pointnet_desc.synthetic.rooms import generate_scans
from pointnet_desc.tasks.described import Describer
from pointnet_desc.tasks.register import register_described
from pointnet_desc.voxels.thin import common_size, scale_of

PAIRS, FRAGMENTS, ROOMS = 400, 20, 40


def generated(random: np.random.Generator) -> np.ndarray:
    sequence = generate_scans(int(random.integers(2**32)), 5)
    return np.concatenate([Frame(sequence, index, 0).points() for index in range(5)])


@serial_numpy()
def accepted(places: list[list[np.ndarray]], random: np.random.Generator) -> int:
    """Of distinct pairs of clouds from different places. It is what `register` does, with each cloud described once."""
    model, owners = pnd.load("scan"), [place for place, own in enumerate(places) for _ in own]
    clouds = [cloud for own in places for cloud in own]
    scales, described = (
        list(map(scale_of, clouds)),
        cache(lambda row, size: Describer(model, clouds[row], size, 0)),
    )
    pairs, count = [(a, b) for a, b in combinations(range(len(clouds)), 2) if owners[a] != owners[b]], 0
    for pair in progress(random.choice(pairs, PAIRS, replace=False).tolist(), "registering"):
        size = common_size([scales[row] for row in pair])
        count += register_described(*(described(row, size) for row in pair), 0).reason is None
    return count


def main() -> None:
    random = np.random.default_rng(int(sys.argv[2]) if len(sys.argv) > 2 else 0)
    scenes = [
        files for folder in sorted(Path(sys.argv[1], "3dmatch").iterdir()) if (files := sorted(folder.glob("*.ply")))
    ]
    fragments = [[pnd.read_cloud(path) for path in random.choice(files, FRAGMENTS, replace=False)] for files in scenes]
    print(f"different scenes: {accepted(fragments, random)} of {PAIRS} accepted", flush=True)
    print(f"generated rooms: {accepted([[generated(random)] for _ in range(ROOMS)], random)} of {PAIRS} accepted")


if __name__ == "__main__":
    main()
