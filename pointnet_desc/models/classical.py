"""The classical baselines, at the settings that serve them best on thermal frames."""

import cv2
import numpy as np
import torch

from pointnet_desc.core.frames import to_bytes
from pointnet_desc.models.images import Found, ImageModel
from pointnet_desc.patches.sample import around, sample, square_offsets


def harris_corners(frame: np.ndarray, mask: np.ndarray | None, count: int) -> np.ndarray:
    """Whole-pixel points (N, 2), strongest first."""
    smooth = cv2.GaussianBlur(frame, (0, 0), 1)
    smooth = cv2.normalize(smooth, smooth, 0, 1, cv2.NORM_MINMAX)
    allowed = None if mask is None else mask.astype(np.uint8)
    corners = cv2.goodFeaturesToTrack(smooth, count, 1e-10, 4, mask=allowed, blockSize=3, useHarrisDetector=True)
    if corners is None:
        return np.empty((0, 2), np.float32)
    return corners.reshape(-1, 2)


class Sift(ImageModel):
    """OpenCV's SIFT with RootSIFT, on a stretched frame, with a contrast threshold low enough for thermal frames."""

    size = 128
    ratio = 0.9
    described_size = 5.0

    def __init__(self) -> None:
        super().__init__({"kind": "sift"})

    @staticmethod
    def _root(descriptors: np.ndarray) -> np.ndarray:
        return np.sqrt(descriptors / np.maximum(descriptors.sum(1, keepdims=True), 1e-9))

    def _extract(self, frame: np.ndarray, mask: np.ndarray | None, count: int) -> Found:
        # OpenCV keeps its best points before it applies a mask, so with a mask it has to keep them all.
        sift = cv2.SIFT.create(count if mask is None else 0, contrastThreshold=0.002, enable_precise_upscale=True)
        keypoints, descriptors = sift.detectAndCompute(to_bytes(frame), None if mask is None else mask.astype(np.uint8))
        if not keypoints:
            return np.empty((0, 2)), np.empty((0, self.size), np.float32)
        order = np.argsort([-keypoint.response for keypoint in keypoints], kind="stable")[:count]
        return np.array([keypoint.pt for keypoint in keypoints])[order], self._root(descriptors[order])

    def _describe(self, frame: np.ndarray, points: np.ndarray) -> np.ndarray:
        keypoints = [cv2.KeyPoint(x, y, self.described_size, 0) for x, y in points.tolist()]
        return self._root(cv2.SIFT.create().compute(to_bytes(frame), keypoints)[1])


class Harris(ImageModel):
    """Harris corners, and windows of zero mean and unit length, whose distance falls as their correlation rises."""

    side = 16
    size = side * side
    step = 2.0

    def __init__(self) -> None:
        super().__init__({"kind": "harris"})

    def _extract(self, frame: np.ndarray, mask: np.ndarray | None, count: int) -> Found:
        points = harris_corners(frame, mask, count)
        return points, self.describe(frame, points)

    def _describe(self, frame: np.ndarray, points: np.ndarray) -> np.ndarray:
        smooth = torch.from_numpy(cv2.GaussianBlur(frame, (0, 0), self.step / 2))[None, None]
        positions = around(torch.from_numpy(points)[None], square_offsets(self.side, self.step))
        windows = sample(smooth, positions, outside="border").flatten(1)
        return torch.nn.functional.normalize(windows - windows.mean(1, keepdim=True), dim=1).numpy()
