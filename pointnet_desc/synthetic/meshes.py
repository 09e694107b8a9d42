"""A generated textured mesh, with exactly known shape."""

import numpy as np

from pointnet_desc.core.meshes import MeshPart
from pointnet_desc.synthetic.textures import texture

_RINGS, _SECTORS, _LUMPS = 48, 96, 14


def generate_mesh(seed: int) -> MeshPart:
    """A lumpy, elongated body about 2 across, whose lumps hide parts of it, with a thermal-like texture in counts."""
    random = np.random.default_rng(seed)
    v, u = np.indices((_RINGS + 1, _SECTORS + 1)).reshape(2, -1) / [[_RINGS], [_SECTORS]]
    height = -np.cos(np.pi * v)
    radius = np.sqrt(1 - height**2)
    directions = np.column_stack([radius * np.cos(2 * np.pi * u), radius * np.sin(2 * np.pi * u), height])
    lumps = np.exp(14 * (directions @ directions[random.integers(len(u), size=_LUMPS)].T - 1))
    vertices = directions * (0.7 + lumps @ random.uniform(-0.12, 0.3, _LUMPS))[:, None] * [1, 0.8, 1.3]
    corners = (np.arange(_RINGS)[:, None] * (_SECTORS + 1) + np.arange(_SECTORS)).reshape(-1, 1, 1)
    faces = (corners + np.array([[0, 1, _SECTORS + 2], [0, _SECTORS + 2, _SECTORS + 1]])).reshape(-1, 3)
    paint = np.column_stack([u, (height + 1) / 2]).astype(np.float32)
    return MeshPart(vertices, faces, paint, 8000 + 60 * texture(random, 640)[:384])
