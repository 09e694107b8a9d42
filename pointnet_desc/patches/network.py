"""The shape that every patch network shares."""

from torch import Tensor

from pointnet_desc.core.encoder import Encoder
from pointnet_desc.patches.sample import around


class PatchNetwork(Encoder):
    """An encoder that owns its normalisation and its sampling, so that training, extraction and ONNX agree."""

    offsets: Tensor
    """(h, w, 2) where a patch's values lie about its point, in pixels."""

    def prepare(self, frames: Tensor) -> list[Tensor]:
        """Frames (B, 1, H, W) in any units to the pyramid that patches are read from."""
        raise NotImplementedError

    def read(self, pyramid: list[Tensor], positions: Tensor) -> Tensor:
        """Patches (B N, 1, h, w) at `positions` (B, N, h, w, 2)."""
        raise NotImplementedError

    def normalised(self, pyramid: list[Tensor]) -> Tensor:
        """The normalised frames on which points are picked."""
        raise NotImplementedError

    def describe(self, pyramid: list[Tensor], points: Tensor) -> Tensor:
        """Descriptors (B N, D) for points (B, N, 2)."""
        patches = self.read(pyramid, around(points, self.offsets))
        return self(patches.to(next(self.parameters()).dtype))
