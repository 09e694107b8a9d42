"""The shape that every voxel network shares."""

from dataclasses import dataclass

from torch import Tensor

from pointnet_desc.core.encoder import Encoder
from pointnet_desc.voxels.surface import Surface


@dataclass(frozen=True)
class Level:
    """A cloud at one resolution, in voxels. For a GPU, several may be stacked, each with an equal run of centres."""

    points: Tensor
    """(..., N, 3)"""
    areas: Tensor
    """(..., N)"""


class VoxelNetwork(Encoder):
    """An encoder that owns its grid, so that training and extraction agree. Lengths are in voxels."""

    frequencies = None
    finest: float
    """The spacing of the points that it reads."""
    cpu_batches: tuple[int, int]
    """How many grids a CPU builds at once, and how many it encodes at once, so that activations stay in its cache."""

    def prepare(self, surface: Surface) -> list[Level]:
        """The points that grids are filled from."""
        raise NotImplementedError

    def axes(self, levels: list[Level], centres: Tensor) -> Tensor:
        """(K, 3, 3) each grid's x, y and z, as rows."""
        raise NotImplementedError

    def read(self, levels: list[Level], centres: Tensor, axes: Tensor) -> Tensor:
        """Grids (K, ...) about `centres` (K, 3)."""
        raise NotImplementedError
