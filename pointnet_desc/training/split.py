"""Which frames are held out. Neighbours in a sequence look alike, so a random split would leak."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

import numpy as np

from pointnet_desc.core.frames import as_frame, thumbnail
from pointnet_desc.core.progress import progress
from pointnet_desc.io.images import read_image

_SHARE = 0.1
_MOST_HELD_OUT = 16
_NEAR_DUPLICATE = 0.9  # Correlation of thumbnails.


@dataclass(frozen=True)
class Split:
    training: list[Path]
    held_out: list[Path]


def split_frames(paths: Sequence[Path]) -> Split:
    """Hold out the last frames of each folder, and train on the rest less their near-duplicates.

    Every file is read once, so that a bad one is named before training starts. Constant frames are left out.
    """
    thumbnails, constant = {}, []
    for path in progress(paths, "reading"):
        frame = as_frame(read_image(path))
        if frame.min() < frame.max():
            thumbnails[path] = thumbnail(frame)
        else:
            constant.append(path)
    if not thumbnails:
        return Split([], [])
    for path in constant:
        logging.getLogger(__name__).warning("skipped %s: the frame is constant", path)

    # Ranking by the share of its folder that follows a frame takes from each folder in proportion to its size.
    folders = [list(group) for _, group in groupby(sorted(thumbnails, key=lambda p: p.parent), lambda p: p.parent)]
    rank = {path: (later + 0.5) / len(folder) for folder in folders for later, path in enumerate(reversed(folder))}
    count = min(_MOST_HELD_OUT, max(1, round(_SHARE * len(rank))))
    held_out = sorted(sorted(rank, key=rank.__getitem__)[:count])
    held = np.array([thumbnails[path] for path in held_out], np.float32)
    training = [
        path for path, small in thumbnails.items() if path not in held_out and max(held @ small) < _NEAR_DUPLICATE
    ]
    return Split(training, held_out)
