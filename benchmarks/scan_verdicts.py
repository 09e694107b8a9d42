"""How often `register` accepts unrelated clouds: fragments of different scenes, and different generated rooms.

python benchmarks/scan_verdicts.py DATA [SEED]
"""

import sys
from pathlib import Path

import numpy as np

import pointnet_desc as pnd
from pointnet_desc.core.progress import progress
from pointnet_desc.pipeline.mining import Frame
from pointnet_desc.synthetic.rooms import generate_scans

PAIRS = 200


def generated(random: np.random.Generator) -> np.ndarray:
    sequence = generate_scans(int(random.integers(2**32)), 5)
    return np.concatenate([Frame(sequence, index, 0).points() for index in range(5)])


def main() -> None:
    random, model = np.random.default_rng(int(sys.argv[2]) if len(sys.argv) > 2 else 0), pnd.load("scan")
    scenes = [
        files for folder in sorted(Path(sys.argv[1], "3dmatch").iterdir()) if (files := sorted(folder.glob("*.ply")))
    ]
    sources = {
        "different scenes": lambda: [random.choice(scenes[index]) for index in random.permutation(len(scenes))[:2]],
        "generated rooms": lambda: [generated(random), generated(random)],
    }
    for name, draw in sources.items():
        accepted = sum(pnd.register(*draw(), model).reason is None for _ in progress(range(PAIRS), name))
        print(f"{name}: {accepted} of {PAIRS} accepted")


if __name__ == "__main__":
    main()
