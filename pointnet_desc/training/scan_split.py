"""Which scans are held out: the end of each depth sequence, or the last clouds."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from numpy.random import Generator

from pointnet_desc.core.chance import derive_seed
from pointnet_desc.core.errors import InputError
from pointnet_desc.core.progress import progress
from pointnet_desc.core.records import MatchedScans
from pointnet_desc.io.clouds import list_clouds
from pointnet_desc.io.depth import read_sequences
from pointnet_desc.pipeline.mining import key_frames
from pointnet_desc.training.config import ScanPairSettings
from pointnet_desc.training.scan_scenes import cloud_scenes, depth_scenes

_SHARE = 0.1
_MOST_HELD_OUT = 4  # Sequences or clouds.
_HELD_FRAMES = (4, 24)  # The fewest and the most, of one sequence.
_MOST_ROUNDS = 32
Scenes = Callable[[Generator], Iterator[MatchedScans]]


@dataclass(frozen=True)
class ScanSplit:
    count: int
    """Of the frames or clouds that are trained on."""
    training: Iterator[tuple[int, MatchedScans]]
    """Each scene with the number of its source. They are made on demand."""
    held_out: list[MatchedScans]
    names: list[str]


def split_clouds(data: Path) -> tuple[list[Path], list[Path]]:
    """The clouds to train on, and those that are held out."""
    paths = list_clouds(data)
    held = int(np.clip(_SHARE * len(paths), 1, _MOST_HELD_OUT))
    return paths[:-held], paths[-held:]


def _rounds(sources: list[tuple[Scenes, int]], scans: int, random: Generator) -> Iterator[tuple[int, MatchedScans]]:
    """Each source in turn gives scenes until it has its share of the scans, so that one at a time is in memory."""
    total = sum(size for _, size in sources)
    for index in progress(random.permutation(len(sources))[:scans].tolist(), "mining"):
        (source, size), made = sources[index], 0
        for _, scene in zip(range(_MOST_ROUNDS), source(random), strict=False):
            yield index, scene
            made += len(scene.clouds)
            if made >= scans * size / total or not scene.matches:
                break


def split_scans(data: Path, finest: float, settings: ScanPairSettings, seed: int) -> ScanSplit:
    training: list[tuple[Scenes, int]] = []
    held: dict[str, Scenes] = {}
    relaxed = settings.model_copy(update={"baseline": 0})  # The few held-out frames are all close together.
    if sequences := read_sequences(data):
        for sequence in sequences:
            frames = key_frames(sequence)
            tail = int(np.clip(_SHARE * len(frames), *_HELD_FRAMES))
            if len(frames) >= 2 * tail and len(held) < _MOST_HELD_OUT:
                name = f"{sequence.name}, from frame {frames[-tail]}"
                frames, held[name] = frames[:-tail], partial(depth_scenes, sequence, frames[-tail:], finest, relaxed)
            training.append((partial(depth_scenes, sequence, frames, finest, settings), len(frames)))
        lack = f"a depth sequence in which the camera moves through {2 * _HELD_FRAMES[0]} or more overlapping frames"
    else:
        kept, last = split_clouds(data)
        training = [(partial(cloud_scenes, path), 1) for path in kept]
        held = {str(path.relative_to(data)): partial(cloud_scenes, path) for path in last if kept}
        lack = "posed depth frames, or two or more clouds"
    # With a fixed seed, so that runs compare.
    scenes = {name: next(source(np.random.default_rng(0))) for name, source in held.items()}
    scenes = {name: scene for name, scene in scenes.items() if scene.matches}
    if not training or not scenes:
        raise InputError(f"{data}: too little data: training needs {lack}")
    rounds = _rounds(training, settings.scans, np.random.default_rng(derive_seed(seed)))
    return ScanSplit(sum(size for _, size in training), rounds, list(scenes.values()), list(scenes))
