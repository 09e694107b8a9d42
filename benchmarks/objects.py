"""What the benchmarks of `locate` share: the posed objects, and their held-out views."""

from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from pointnet_desc.core.frames import luminance, turn
from pointnet_desc.core.records import Camera, PosedImages, View
from pointnet_desc.core.rigid import rigid
from pointnet_desc.io.folders import read_posed

FOLDERS = {"gnome": "thermal/gnome", "temple": "photos/temple", "house": "thermal/house"}
OFFSETS = range(3)


def split(data: Path, name: str, offset: int) -> tuple[PosedImages, list[tuple[np.ndarray, View]]]:
    """Every third view, for a codebook; and the others, as queries."""
    scene = read_posed(data / FOLDERS[name], colour=True)
    posed = list(zip(scene.images, scene.views, strict=False))
    images, views = zip(*posed[offset::3], strict=True)
    return PosedImages(views, images), [query for index, query in enumerate(posed) if index % 3 != offset]


def rolled(image: np.ndarray, view: View, angle: float) -> tuple[np.ndarray, View]:
    """On a larger canvas. Pixels that are not square are first made so, since turned they would be skewed."""
    matrix = view.camera.matrix
    stretch = np.diag([1, matrix[0, 0] / matrix[1, 1], 1])
    square = cv2.warpAffine(luminance(image), stretch[:2], view.camera.size[::-1], borderMode=cv2.BORDER_REPLICATE)
    frame, turned_from_square = turn(square, angle)
    rotation = cv2.Rodrigues(np.array([0, 0, angle]))[0]
    camera = Camera(turned_from_square @ stretch @ matrix @ rotation.T, frame.shape)
    return frame, replace(view, camera=camera, camera_from_world=rigid(rotation, np.zeros(3)) @ view.camera_from_world)
