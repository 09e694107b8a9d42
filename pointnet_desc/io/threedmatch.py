"""The 3DMatch registration benchmark: each scene's fragments, and the true motions between them."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pointnet_desc.core.errors import InputError
from pointnet_desc.io.files import read_rows
from pointnet_desc.io.folders import find_files

_OFFICIAL = "-evaluation"


@dataclass(frozen=True)
class BenchmarkScene:
    benchmark: str
    name: str
    fragments: Path
    truth: Path
    """The folder of gt.log and gt.info."""

    def fragment(self, index: int) -> Path:
        return self.fragments / f"cloud_bin_{index}.ply"


def read_log(path: Path, side: int = 4) -> dict[tuple[int, int], np.ndarray]:
    """Each record `i j n` and its matrix. In a .log, that maps fragment j into fragment i."""
    try:
        records = np.array([word for row in read_rows(path) for word in row], float).reshape(-1, 3 + side * side)
        return {(int(record[0]), int(record[1])): record[3:].reshape(side, side) for record in records}
    except ValueError:
        raise InputError(f"{path}: expected records of three whole numbers and a {side}x{side} matrix") from None


def find_scenes(root: Path) -> list[BenchmarkScene]:
    """The truth is in SCENE-evaluation/, as published; or in SCENE/ itself; or in SCENE/BENCHMARK/."""
    scenes = []
    for truth in (path.parent for path in find_files(root, "gt.log")):
        places = {
            truth: "3DMatch",
            truth.resolve().with_name(truth.resolve().name.removesuffix(_OFFICIAL)): "3DMatch",
            truth.resolve().parent: truth.resolve().name,
        }
        if fragments := next((folder for folder in places if any(folder.glob("cloud_bin_*.ply"))), None):
            scenes.append(BenchmarkScene(places[fragments], fragments.resolve().name, fragments, truth))
    return sorted(scenes, key=lambda scene: (scene.benchmark != "3DMatch", scene.benchmark, scene.name))
