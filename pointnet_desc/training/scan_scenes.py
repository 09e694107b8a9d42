"""Matched scans to train on: from depth sequences, from unposed clouds, and from generated scenes."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.random import Generator

from pointnet_desc.core.errors import InputError
from pointnet_desc.core.records import DepthSequence, MatchedScans
from pointnet_desc.io.clouds import read_cloud
from pointnet_desc.pipeline.mining import ROOM_VOXEL, Frame, cut_windows, mine_cloud, mine_depth
from pointnet_desc.synthetic.rooms import generate_scans
from pointnet_desc.training.config import ScanPairSettings
from pointnet_desc.voxels.thin import scale_of

_SIZE_RANGE = 1.35  # Either way from the natural voxel size: a pair's size suits neither of its clouds exactly.
_LEAST_POINTS = 500
_OBJECT_SHARE = 0.12


def _voxel_size(clouds: Sequence[np.ndarray], random: Generator) -> float:
    sizes = [scale_of(clouds[index].astype(np.float64)).size for index in random.integers(len(clouds), size=3).tolist()]
    return float(np.median(sizes) * _SIZE_RANGE ** random.uniform(-1, 1))


def depth_scenes(
    sequence: DepthSequence, frames: Sequence[int], finest: float, settings: ScanPairSettings, random: Generator
) -> Iterator[MatchedScans]:
    """Without end: each time, the `frames` are cut into other scans."""
    fixed = settings.depth_voxel_size
    size = fixed or ROOM_VOXEL
    loaded: dict[int, Frame] = {}
    while True:
        windows = cut_windows(frames, settings.fused, random)
        loaded = {
            index: loaded.get(index) or Frame(sequence, index, 0.4 * finest * size)
            for window in windows
            for index in window
        }
        scene = mine_depth([[loaded[index] for index in window] for window in windows], size, settings.baseline, random)
        yield replace(scene, voxel_size=_voxel_size(scene.clouds, random)) if scene.matches and not fixed else scene


def read_training_cloud(path: Path) -> np.ndarray:
    if len(cloud := read_cloud(path)) < _LEAST_POINTS:
        raise InputError(
            f"{path}: too little data: it has {len(cloud)} points, and pairs are made of {_LEAST_POINTS} or more"
        )
    return cloud


def cloud_scenes(path: Path, random: Generator) -> Iterator[MatchedScans]:
    """Without end: each time, other views of the cloud, at another voxel size."""
    cloud = read_training_cloud(path)
    while True:
        yield mine_cloud(cloud, _voxel_size([cloud], random), random)


def generated_scene(finest: float, settings: ScanPairSettings, random: Generator) -> MatchedScans:
    fused = math.ceil(settings.fused[0] / 2), math.ceil(settings.fused[1] / 2)  # Its camera takes long strides.
    count, width = round(14 * np.mean(fused)), min(320, round(160 / finest))
    sequence = generate_scans(int(random.integers(2**32)), count, width, random.random() < _OBJECT_SHARE)
    return next(depth_scenes(sequence, range(count), finest, settings.model_copy(update={"fused": fused}), random))
