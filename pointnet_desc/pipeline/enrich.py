"""More descriptors for each point, from what other cameras would see of it."""

import math
from collections.abc import Iterator
from functools import cache

import cv2
import numpy as np
from numpy.random import Generator
from scipy.spatial import KDTree

from pointnet_desc.core.frames import in_unit_range, inside, luminance, read_at
from pointnet_desc.core.geometry import centre, centred_camera, project, roll_against, unproject
from pointnet_desc.core.records import Features, View
from pointnet_desc.core.rigid import move
from pointnet_desc.core.smooth import local_planes
from pointnet_desc.core.viewpoints import icosphere, looking_at, unit
from pointnet_desc.models.images import ImageModel
from pointnet_desc.pipeline.cluster import Sightings
from pointnet_desc.pipeline.landmarks import landmarks

_FOUND_AGAIN = 2.0  # Pixels.
_SWING = math.radians(30)
_ZOOMS = (0.4, 1.5)
_LATTICE = 40  # Cells across a view, at whose corners the surface is worked out.
_GAIN, _GAMMA, _BLUR, _NOISE = 1.4, 1.6, 2.0, 0.5


def degraded(image: np.ndarray, random: Generator, blur: float = _BLUR) -> np.ndarray:
    """A frame of another lightness and sharpness, from grey or RGB in about [0, 1]. Colour keeps hue and saturation."""
    gain, gamma = _GAIN ** random.uniform(-1, 1), _GAMMA ** random.uniform(-1, 1)
    if image.ndim == 3:
        hls = cv2.cvtColor(image.clip(0, 1), cv2.COLOR_RGB2HLS)
        hls[..., 1] = np.minimum(gain * hls[..., 1] ** gamma, 1)
        frame = luminance(cv2.cvtColor(hls, cv2.COLOR_HLS2RGB))
    else:
        frame = gain * (np.maximum(image, -0.1) + 0.1) ** gamma
    frame = cv2.GaussianBlur(frame, (0, 0), 0.1 + blur * random.random() ** 2)
    contrast = float(np.abs(frame - cv2.blur(frame, (9, 9)))[::3, ::3].mean())
    return frame + _NOISE * contrast * random.random() ** 2 * random.standard_normal(frame.shape, np.float32)


def sightings(
    model: ImageModel,
    view: View,
    features: Features,
    pixels: np.ndarray,
    points: np.ndarray,
    ids: np.ndarray,
    axis: np.ndarray,
) -> Sightings:
    """Those of the `points` with these `ids` that have a feature on their pixel."""
    distances, rows = KDTree(features.points).query(pixels, distance_upper_bound=_FOUND_AGAIN)
    found = np.isfinite(distances)
    # At different rolls, one point's steerable descriptors would average each other away.
    described = model.upright(features.descriptors[rows[found]], roll_against(view, axis))
    return Sightings.of(described, ids[found], unit(centre(view) - points[found]))


def near(pixels: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    """A mask about the pixels. Looking only there keeps the rest of a view from using up the budget of features."""
    mask = np.zeros(size[:2], np.uint8)
    x, y = np.round(pixels[inside(mask == 0, pixels)]).astype(int).T
    mask[y, x] = 1
    return cv2.dilate(mask, np.ones((5, 5), np.uint8))


@cache
def _directions() -> np.ndarray:
    return icosphere(2500)


def _virtual_view(view: View, points: np.ndarray, zoom: float, random: Generator) -> View:
    """A camera that has swung about the points, is aimed a little elsewhere, and has another focal length."""
    middle, (height, width) = np.median(points, 0), view.camera.size
    arm = centre(view) - middle
    direction = random.choice(_directions()[_directions() @ unit(arm) > math.cos(_SWING)])
    target = middle + 0.3 * (random.choice(points) - middle)
    pose = looking_at(middle + np.linalg.norm(arm) * direction, target, view.camera_from_world[1, :3])
    height, width = (max(64, round(side * min(1, 1.1 * zoom))) for side in (height, width))
    return View(view.name, centred_camera((height, width), zoom * view.camera.matrix[0, 0]), pose)


def warp_by_surface(view: View, virtual: View, points: np.ndarray) -> np.ndarray | None:
    """(h, w, 2) the pixel of `view` that each pixel of `virtual` shows, if the surface is flat between the points.

    Were the two cameras in one place, this would be the homography K R inv(R') inv(K') whatever the points.
    """
    depths = move(virtual.camera_from_world, points)[:, 2]
    if not (ahead := depths > 0).any():
        return None
    height, width = virtual.camera.size
    step = math.ceil(max(height, width) / _LATTICE)
    shape = height // step + 3, width // step + 3  # With a cell beyond each edge, which resizing would not fill.
    lattice = (np.indices(shape)[::-1].reshape(2, -1).T - 0.5) * step - 0.5
    nearness = local_planes(project(virtual, points[ahead]), 1 / depths[ahead], lattice)
    sources = project(view, unproject(virtual, lattice, 1 / nearness)).clip(-1e5, 1e5).astype(np.float32)
    return cv2.resize(sources.reshape(*shape, 2), None, fx=step, fy=step)[step : step + height, step : step + width]


def synthetic_views(
    image: np.ndarray, view: View, points: np.ndarray, count: int, random: Generator
) -> Iterator[tuple[View, np.ndarray, np.ndarray]]:
    """Virtual cameras, their frames, and the pixel of `image` that each of their pixels shows. One at a time."""
    image = in_unit_range(image)
    for share in (np.arange(count) + random.random(count)) / max(1, count):
        zoom = _ZOOMS[0] * (_ZOOMS[1] / _ZOOMS[0]) ** share
        virtual = _virtual_view(view, points, zoom, random)
        if (sources := warp_by_surface(view, virtual, points)) is not None:
            smooth = cv2.GaussianBlur(image, (0, 0), 0.5 * math.sqrt(zoom**-2 - 1)) if zoom < 0.9 else image
            warped = cv2.remap(smooth, sources[..., 0], sources[..., 1], cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT)
            yield virtual, degraded(warped, random), sources


def enrich(
    model: ImageModel,
    image: np.ndarray,
    view: View,
    pixels: np.ndarray,
    points: np.ndarray,
    ids: np.ndarray,
    axis: np.ndarray,
    count: int,
    random: Generator,
) -> Iterator[Sightings]:
    """For `count` synthetic views of an image: the features that, mapped back, lie on the `pixels` of its points."""
    allowed = near(pixels, image.shape)
    for virtual, frame, sources in synthetic_views(image, view, points, count, random):
        features = landmarks(model, frame, cv2.remap(allowed, sources[..., 0], sources[..., 1], cv2.INTER_NEAREST))
        mapped = Features(read_at(sources, features.points), features.descriptors)
        yield sightings(model, virtual, mapped, pixels, points, ids, axis)
