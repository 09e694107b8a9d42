"""Features and matches in hloc's HDF5 layout."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import h5py
import numpy as np

from pointnet_desc.core.records import Features, Matches


def write_hloc(
    folder: Path,
    names: Sequence[str],
    sizes: Sequence[tuple[int, int]],
    features: Iterable[Features],
    matched: Mapping[tuple[int, int], Matches],
) -> None:
    """`features.h5`, `matches.h5` and `pairs.txt`. A keypoint's score is its rank, from 1 down."""
    counts = []
    with h5py.File(folder / "features.h5", "w") as file:
        for name, size, own in zip(names, sizes, features, strict=True):
            group = file.create_group(name)
            group["keypoints"], group["descriptors"] = (
                own.points.astype(np.float32),
                own.descriptors.T.astype(np.float16),
            )
            group["scores"], group["image_size"] = np.linspace(1, 0, len(own), False, dtype=np.float32), size[::-1]
            group["keypoints"].attrs["uncertainty"] = 1.0
            counts.append(len(own))
    with h5py.File(folder / "matches.h5", "w") as file:
        for (a, b), matches in matched.items():
            partners, scores = np.full(counts[a], -1, np.int16), np.zeros(counts[a], np.float16)
            partners[matches.indices[:, 0]], scores[matches.indices[:, 0]] = matches.indices[:, 1], matches.scores
            group = file.create_group("/".join(names[frame].replace("/", "-") for frame in (a, b)))
            group["matches0"], group["matching_scores0"] = partners, scores
    (folder / "pairs.txt").write_text("".join(f"{names[a]} {names[b]}\n" for a, b in matched), "utf-8")
