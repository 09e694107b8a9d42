"""Views of a textured mesh, by Open3D's ray casting. No display is needed."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from pointnet_desc.core.frames import in_unit_range, inside, read_at
from pointnet_desc.core.geometry import centre, centred_camera, homogeneous, project, unproject
from pointnet_desc.core.meshes import MeshPart
from pointnet_desc.core.progress import progress
from pointnet_desc.core.records import View
from pointnet_desc.core.rigid import move
from pointnet_desc.core.viewpoints import icosphere, looking_at, unit
from pointnet_desc.io.meshes import import_open3d

PIXELS = 480
"""How large an object is taken to appear, across."""
_DISTANCES = (2.5, 8.0)  # In the object's radii.
_SIZES = (0.4, 1.25)  # Of the nominal size.
_MARGIN = 16  # Pixels.
_DEPTH_TOLERANCE = 4.0  # In pixels' widths at that depth.
_SMALLEST_LEVEL = 16


@dataclass(frozen=True)
class Render:
    view: View
    image: np.ndarray
    """Grey or RGB, in about [0, 1]."""
    depths: np.ndarray
    """Infinite where the background shows."""

    def _tolerance(self, depths: np.ndarray) -> np.ndarray:
        return _DEPTH_TOLERANCE * depths / self.view.camera.matrix[0, 0]

    def interior(self) -> np.ndarray:
        """Where the surface is neither seen edge-on nor beside an outline, whose corners belong to no point of it."""
        depths = np.where(np.isfinite(self.depths), self.depths, 0).astype(np.float32)
        steps = cv2.morphologyEx(depths, cv2.MORPH_GRADIENT, np.ones((5, 5), np.uint8))
        return (depths > 0) & (steps < 2 * self._tolerance(depths))

    def back_project(self, pixels: np.ndarray) -> np.ndarray:
        """The points (N, 3) at pixels of the interior."""
        return unproject(self.view, pixels, read_at(self.depths, pixels))

    def visible(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The rows of the points that nothing hides, and their pixels."""
        pixels = project(self.view, points)
        rows = np.flatnonzero(inside(np.isfinite(self.depths), pixels))
        x, y = np.round(pixels[rows]).astype(int).T
        depths = move(self.view.camera_from_world, points[rows])[:, 2]
        rows = rows[np.abs(depths - self.depths[y, x]) < self._tolerance(depths)]
        return rows, pixels[rows]


def _levels(texture: np.ndarray) -> list[np.ndarray]:
    levels = [texture]
    while min(levels[-1].shape[:2]) >= 2 * _SMALLEST_LEVEL:
        levels.append(cv2.resize(levels[-1], None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA))
    return levels


def _texel_sizes(part: MeshPart) -> np.ndarray:
    """(F,) how long a texel is on each face."""
    if part.texture is None or part.paint is None:
        return np.ones(len(part.faces))
    (a, b), (c, d) = np.moveaxis(np.diff(part.paint[part.faces], axis=1), 0, 2)
    texels = np.abs(a * d - b * c) / 2 * math.prod(part.texture.shape[:2])
    return np.sqrt(part.areas() / np.maximum(texels, 1e-9))


class Renderer:
    def __init__(self, parts: list[MeshPart]) -> None:
        vertices = np.concatenate([part.vertices[np.unique(part.faces)] for part in parts])
        self.middle = (vertices.min(0) + vertices.max(0)) / 2
        self.radius = float(np.linalg.norm(vertices - self.middle, axis=1).max())
        self.parts, self.scene = parts, import_open3d().t.geometry.RaycastingScene()
        for part in parts:  # In radii about the middle, float32 is enough for geographic coordinates.
            self.scene.add_triangles(
                ((part.vertices - self.middle) / self.radius).astype(np.float32), part.faces.astype(np.uint32)
            )
        self.levels = [[] if part.texture is None else _levels(part.texture) for part in parts]
        self.texel_sizes = [_texel_sizes(part) for part in parts]
        self.channels = max(3 if part.is_coloured() else 1 for part in parts)
        self.axis = np.linalg.eigh(np.cov(vertices.T))[1][:, -1]
        """The direction that points down in every view."""

    def _shade(self, index: int, faces: np.ndarray, shares: np.ndarray, widths: np.ndarray) -> np.ndarray:
        """Values (N, 1 or 3) of one part, at barycentric `shares` of `faces`, where a pixel covers these `widths`."""
        part, levels = self.parts[index], self.levels[index]
        if part.paint is None:
            return np.full((len(faces), 1), np.nan)
        paint = np.einsum("nk,nkc->nc", shares, part.paint[part.faces[faces]])
        if not levels:
            return paint
        # Each pixel reads the copy of the texture whose texels are about its size, so that nothing flickers.
        wanted = np.log2(np.maximum(widths / np.maximum(self.texel_sizes[index][faces], 1e-30), 1) * 1.3).astype(int)
        wanted, values = np.minimum(wanted, len(levels) - 1), np.empty((len(faces), levels[0][0, 0].size), np.float32)
        for level in np.unique(wanted):
            rows, (height, width) = np.flatnonzero(wanted == level), levels[level].shape[:2]
            texels = paint[rows] % 1 * [width, -height] + [-0.5, height - 0.5]
            values[rows] = read_at(levels[level], texels).reshape(len(rows), -1)
        return values

    def render(self, view: View, random: Generator) -> Render:
        """Before a random, cloudy background."""
        size, focal = view.camera.size, view.camera.matrix[0, 0]
        world_from_pixel = np.linalg.inv(view.camera.matrix @ view.camera_from_world[:3, :3]).astype(np.float32)
        rays = np.empty((*size, 6), np.float32)
        rays[..., :3] = (centre(view) - self.middle) / self.radius
        rays[..., 3:] = homogeneous(np.indices(size, np.float32)[::-1].transpose(1, 2, 0)) @ world_from_pixel.T
        hits = {name: values.numpy() for name, values in self.scene.cast_rays(rays).items()}
        depths = hits["t_hit"] * np.float32(self.radius)
        hit = np.isfinite(depths)
        owners, faces, uv, normals = (
            hits[name][hit] for name in ("geometry_ids", "primitive_ids", "primitive_uvs", "primitive_normals")
        )
        slants = np.abs(np.einsum("nc,nc->n", normals, unit(rays[hit][:, 3:])))
        widths, shares = depths[hit] / focal / np.sqrt(slants.clip(0.1)), np.column_stack([1 - uv.sum(1), uv])
        values = np.empty((len(faces), self.channels), np.float32)
        for index in np.unique(owners).tolist():
            own = owners == index
            values[own] = self._shade(index, faces[own], shares[own], widths[own])

        cells = random.standard_normal([side // int(random.integers(6, 60)) + 2 for side in size], np.float32)
        ground = random.random() + 0.25 * random.random() ** 2 * cv2.resize(
            cells, size[::-1], interpolation=cv2.INTER_CUBIC
        )
        image = ground.astype(np.float32)[..., None].repeat(self.channels, 2)
        image[hit] = in_unit_range(values)
        return Render(view, cv2.GaussianBlur(image, (0, 0), 0.5), depths)

    def from_direction(self, direction: np.ndarray, pixels: float, random: Generator) -> Render:
        """The whole object, about so many `pixels` across, from a random distance."""
        distance = math.exp(random.uniform(*np.log(_DISTANCES)))
        camera = centred_camera((round(pixels) + 2 * _MARGIN,) * 2, pixels / 2 * math.sqrt(distance**2 - 1))
        pose = looking_at(self.middle + distance * self.radius * direction, self.middle, self.axis)
        return self.render(View("", camera, pose), random)

    def around(self, count: int, pixels: float, random: Generator, label: str) -> Iterator[Render]:
        """From at least `count` cameras on a subdivided icosahedron, one at a time, at sizes about `pixels`."""
        for direction in progress(random.permutation(icosphere(count)), label):
            yield self.from_direction(direction, pixels * np.exp(random.uniform(*np.log(_SIZES))), random)
