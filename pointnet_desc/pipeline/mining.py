"""Places that two scans both show: found by the poses of depth frames, or made by resampling one cloud."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
from numpy.random import Generator

from pointnet_desc.core.records import DepthSequence, MatchedScans
from pointnet_desc.core.rigid import move, rotation_angle
from pointnet_desc.voxels.resample import resample
from pointnet_desc.voxels.thin import thin

OCCLUSION = 0.03
"""Metres by which a frame's depth may differ from that of a point that it sees."""
LEAST_BASELINE = 1.0
"""Metres between the cameras of a published match."""
LEAST_SEPARATION = 0.1
"""Metres between the points of a published non-match."""
ROOM_VOXEL = 0.05
_LEAST_STEP, _LEAST_TURN = 0.03, 2.0  # Metres and degrees from one key frame to the next.
_MOST_SCANS = 128
_PROBES = 60_000  # Points, of all scans together, that are looked for in the other scans.
_LEAST_OVERLAP = 0.06
_LEAST_PIXELS = 200
_VIEWS = 6
_MOST_POINTS = 150_000


def key_frames(sequence: DepthSequence) -> list[int]:
    """The frames that are left when those in which the camera has hardly moved are dropped."""
    kept, poses = [0], sequence.world_from_camera
    for index, pose in enumerate(poses):
        last = poses[kept[-1]]
        if np.linalg.norm(pose[:3, 3] - last[:3, 3]) > _LEAST_STEP or rotation_angle(pose, last) > _LEAST_TURN:
            kept.append(index)
    return kept


def cut_windows(frames: Sequence[int], fused: tuple[int, int], random: Generator) -> list[Sequence[int]]:
    """Runs of consecutive frames, each to be fused into one scan. Of a long sequence, a sample."""
    lengths = random.integers(fused[0], fused[1] + 1, len(frames)).clip(max=max(1, len(frames) // 3))
    windows = [
        frames[end - length : end] for end, length in zip(lengths.cumsum().tolist(), lengths.tolist(), strict=True)
    ]
    windows = [window for window in windows if len(window)]
    return [windows[index] for index in np.sort(random.permutation(len(windows))[:_MOST_SCANS])]


class Frame:
    """A depth frame, with only so many pixels as keep its points about `spacing` apart."""

    def __init__(self, sequence: DepthSequence, index: int, spacing: float) -> None:
        depth, self.world_from_camera = sequence.depths[index], sequence.world_from_camera[index]
        sparse = depth[::4, ::4]
        typical = float(np.median(sparse[sparse > 0])) if sparse.any() else 1.0
        stride = int(np.clip(round(spacing * sequence.matrix[0, 0] / typical), 1, max(1, depth.shape[1] // 120)))
        self.depth, self.matrix = depth[::stride, ::stride].copy(), sequence.matrix / [[stride], [stride], [1]]

    @property
    def usable(self) -> bool:
        return int(np.count_nonzero(self.depth)) >= _LEAST_PIXELS

    def points(self) -> np.ndarray:
        """(N, 3) in the world."""
        rows, columns = np.nonzero(self.depth)
        rays = np.column_stack([columns, rows, np.ones(len(rows))]) @ np.linalg.inv(self.matrix).T
        return move(self.world_from_camera, rays * self.depth[rows, columns, None])

    def sees(self, points: np.ndarray) -> np.ndarray:
        projection = self.matrix @ np.linalg.inv(self.world_from_camera)[:3]
        x, y, depths = projection[:, :3] @ points.T + projection[:, 3:]
        columns, rows = (np.rint(values / np.maximum(depths, 1e-6)) for values in (x, y))
        height, width = self.depth.shape
        inside = np.flatnonzero((depths > 0) & (columns >= 0) & (columns < width) & (rows >= 0) & (rows < height))
        measured, seen = self.depth[rows[inside].astype(int), columns[inside].astype(int)], np.zeros(len(points), bool)
        seen[inside] = (measured > 0) & (np.abs(measured - depths[inside]) <= OCCLUSION)
        return seen


def mine_depth(scans: Sequence[Sequence[Frame]], voxel_size: float, baseline: float, random: Generator) -> MatchedScans:
    """Fuse each run of frames. A match is a point of one that another sees unoccluded, from `baseline` away or more."""
    scans = [frames for frames in scans if any(frame.usable for frame in frames)]
    poses = np.array([frames[0].world_from_camera for frames in scans]).reshape(-1, 4, 4)
    clouds, probes = [], np.empty((len(scans), min(4000, max(1000, _PROBES // max(1, len(scans)))), 3))
    for index, frames in enumerate(scans):
        points = np.concatenate([frame.points() for frame in frames])
        areas = np.concatenate([frame.depth[frame.depth > 0] / frame.matrix[0, 0] for frame in frames]) ** 2
        probes[index] = points[random.choice(len(points), probes.shape[1], p=areas / areas.sum())]
        clouds.append(move(np.linalg.inv(poses[index]), points).astype(np.float32))
    matches = {}
    for b, frames in enumerate(scans):
        others = np.flatnonzero(np.linalg.norm(poses[:b, :3, 3] - poses[b, :3, 3], axis=1) >= baseline)
        seen = np.any([frame.sees(probes[others].reshape(-1, 3)) for frame in frames], 0)
        for a, shown in zip(others.tolist(), seen.reshape(len(others), probes.shape[1]), strict=True):
            if shown.mean() >= _LEAST_OVERLAP:
                matches[a, b] = probes[a, shown]
    return MatchedScans(clouds, poses, matches, voxel_size)


def mine_cloud(cloud: np.ndarray, voxel_size: float, random: Generator) -> MatchedScans:
    """Partial, noisy views of one cloud. A match is a point that lies in two of them."""
    if len(cloud) > _MOST_POINTS:
        cloud = thin(cloud, voxel_size / 6)[0]
    probes = cloud[random.choice(len(cloud), min(len(cloud), 2000), replace=False)]
    made = [resample(cloud, probes, voxel_size, random) for _ in range(_VIEWS)]
    matches = {
        (a, b): probes[shown]
        for a, b in combinations(range(_VIEWS), 2)
        if (shown := made[a].shown & made[b].shown).mean() >= _LEAST_OVERLAP
    }
    poses = np.array([view.cloud_from_view for view in made])
    return MatchedScans([view.cloud for view in made], poses, matches, voxel_size)
