"""Posed depth sequences, in the 3DMatch (7-Scenes) and the TUM layouts."""

import logging
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from pointnet_desc.core.errors import InputError
from pointnet_desc.core.records import DepthSequence
from pointnet_desc.core.rigid import rigid
from pointnet_desc.io.files import read_numbers, read_rows
from pointnet_desc.io.folders import ImageFiles, find_files

_INTRINSICS = "camera-intrinsics.txt"
_DEPTH, _POSE = ".depth.png", ".pose.txt"
_TUM_FRAMES, _TUM_POSES = "depth.txt", "groundtruth.txt"
_MOST_OFF_CENTRE = 0.2  # Of the frame, for the principal point.
_LONGEST_GAP = 0.02  # Seconds from a TUM frame to its pose.


class DepthFiles(ImageFiles):
    def __init__(self, paths: list[Path], units_a_metre: float) -> None:
        super().__init__(paths)
        self.units_a_metre = units_a_metre

    def __getitem__(self, index: Any) -> Any:
        counts = super().__getitem__(index)
        if counts.dtype != np.uint16:
            raise InputError(f"{self.paths[index]}: a depth frame must have one channel of 16 bits")
        return np.where(counts == 65535, 0, counts).astype(np.float32) / self.units_a_metre


def _intrinsics(folder: Path) -> np.ndarray:
    path = next(filter(Path.is_file, (folder / _INTRINSICS, folder.resolve().parent / _INTRINSICS)), None)
    if path is None:
        raise InputError(f"{folder}: no {_INTRINSICS} here or one folder up: save the depth camera's 3x3 matrix in it")
    matrix = read_numbers(path)
    if matrix.shape != (3, 3) or not np.isfinite(matrix).all() or min(matrix[0, 0], matrix[1, 1]) <= 0:
        raise InputError(f"{path}: expected a 3x3 camera matrix")
    return matrix


def _seven_scenes(folder: Path) -> tuple[list[Path], np.ndarray]:
    paths, poses = [path for path in find_files(folder, f"*{_DEPTH}") if path.parent == folder], []
    for path in paths:
        pose = read_numbers(pose_path := path.with_name(path.name.removesuffix(_DEPTH) + _POSE))
        if pose.shape != (4, 4) or np.abs(pose[:3, :3].T @ pose[:3, :3] - np.eye(3)).max() > 0.01:
            raise InputError(f"{pose_path}: expected a 4x4 rigid motion")
        poses.append(pose)
    return paths, np.array(poses)


def _tum(folder: Path) -> tuple[list[Path], np.ndarray]:
    track, rows = read_numbers(folder / _TUM_POSES), read_rows(folder / _TUM_FRAMES)
    try:
        times, paths = [float(time) for time, _ in rows], [folder / name for _, name in rows]
    except ValueError:
        raise InputError(f"{folder / _TUM_FRAMES}: expected a time and a file's name on each line") from None
    if track.shape[1] != 8 or not np.isfinite(track).all() or not track[:, 4:].any(1).all():
        raise InputError(f"{folder / _TUM_POSES}: expected a time, a position and a quaternion on each line")
    nearest = track[[np.abs(track[:, 0] - time).argmin() for time in times]]
    poses = rigid(Rotation.from_quat(nearest[:, 4:]).as_matrix(), nearest[:, 1:4])
    poses[np.abs(nearest[:, 0] - times) > _LONGEST_GAP] = np.nan
    return paths, poses


def find_sequences(root: Path) -> list[Path]:
    """The folders, at any depth, that hold posed depth frames."""
    tum = {path.parent for path in find_files(root, _TUM_POSES) if path.with_name(_TUM_FRAMES).is_file()}
    posed = {path.parent for path in find_files(root, f"*{_POSE}")}
    return sorted(tum | {folder for folder in posed if any(folder.glob(f"*{_DEPTH}"))})


def read_sequence(folder: Path, name: str) -> DepthSequence:
    is_tum = (folder / _TUM_POSES).is_file()
    paths, poses = _tum(folder) if is_tum else _seven_scenes(folder)
    known = np.isfinite(poses).all((1, 2))
    if not known.any():
        raise InputError(f"{folder}: none of its depth frames has a pose")
    if not known.all():
        logging.getLogger(__name__).warning("skipped %d frames of %s: they have no pose", np.sum(~known), folder)
    depths = DepthFiles([path for path, kept in zip(paths, known, strict=True) if kept], 5000 if is_tum else 1000)
    matrix, size = _intrinsics(folder), depths[0].shape[::-1]
    if np.abs(matrix[:2, 2] / size - 0.5).max() > _MOST_OFF_CENTRE:
        raise InputError(f"{folder}: its {_INTRINSICS} is for frames of another size than {size[0]}x{size[1]}")
    return DepthSequence(name, matrix, poses[known], depths)


def read_sequences(root: Path) -> list[DepthSequence]:
    return [read_sequence(folder, str(folder.relative_to(root))) for folder in find_sequences(root)]
