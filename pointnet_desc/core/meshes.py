"""Triangle meshes."""

from dataclasses import dataclass

import numpy as np

from pointnet_desc.core.chance import derive_seed

_SAMPLES = 200_000


@dataclass(frozen=True)
class MeshPart:
    vertices: np.ndarray
    """(V, 3)"""
    faces: np.ndarray
    """(F, 3)"""
    paint: np.ndarray | None = None
    """(V, 2) places in the texture, from (0, 0) at its bottom left to (1, 1); or, with no texture, (V, 3) colours."""
    texture: np.ndarray | None = None
    """float32, grey or RGB."""

    def areas(self) -> np.ndarray:
        edges = np.diff(self.vertices[self.faces], axis=1)
        return np.linalg.norm(np.cross(edges[:, 0], edges[:, 1]), axis=1) / 2

    def is_coloured(self) -> bool:
        return self.paint is not None and (self.texture is None or self.texture.ndim == 3)


def sample_surface(parts: list[MeshPart], seed: int) -> np.ndarray:
    """Points (N, 3) spread evenly over the faces, however large some of them are."""
    random, areas = np.random.default_rng(derive_seed(seed)), np.concatenate([part.areas() for part in parts])
    corners = np.concatenate([part.vertices[part.faces] for part in parts])
    chosen = corners[random.choice(len(areas), _SAMPLES, p=areas / areas.sum())]
    return np.einsum("nk,nkc->nc", random.dirichlet(np.ones(3), _SAMPLES), chosen)
