"""Other people's networks, from their published weights, for comparison."""

from typing import Any

import kornia.feature
import numpy as np
import torch
import torchvision
from torch import Tensor, nn
from torch.nn import functional

from pointnet_desc.core.errors import InputError
from pointnet_desc.core.frames import inside, to_bytes
from pointnet_desc.core.hardware import gains_by_bfloat16, sent
from pointnet_desc.models.classical import harris_corners
from pointnet_desc.models.images import Found, ImageModel

_CANDIDATES = 20_000  # Detected before a mask is applied.


class _Peer(ImageModel):
    kind: str
    signature: str
    """A tensor that only this network's weights have."""
    equalised = True

    def __init__(self, weights: dict[str, Tensor], device: torch.device) -> None:
        super().__init__({"kind": self.kind}, weights)
        self.device = device
        try:
            self.network: Any = self._build().eval().to(device)
        except RuntimeError:
            raise InputError(f"the weights do not fit {self.kind}") from None

    def _build(self) -> nn.Module:
        raise NotImplementedError

    def _image(self, frame: np.ndarray) -> Tensor:
        return sent(to_bytes(frame, self.equalised), self.device)[None, None] / 255


def _within(points: Tensor, descriptors: Tensor, mask: np.ndarray | None, count: int) -> Found:
    positions = points.cpu().numpy()
    kept = (np.arange(len(positions)) if mask is None else np.flatnonzero(inside(mask, positions)))[:count]
    return positions[kept], descriptors.cpu().numpy()[kept]


class XFeat(_Peer):
    kind, signature, size = "xfeat", "heatmap_head.2.weight", 64
    ratio = 1.0

    def _build(self) -> nn.Module:
        network = kornia.feature.XFeat()
        network.net.load_state_dict(self.weights)
        return network

    @torch.inference_mode()
    def _extract_alike(self, frames: list[np.ndarray], masks: list[np.ndarray | None], count: int) -> list[Found]:
        candidates = count if all(mask is None for mask in masks) else _CANDIDATES
        found = self.network.detectAndCompute(torch.cat([self._image(frame) for frame in frames]), candidates)
        return [
            _within(own["keypoints"], own["descriptors"], mask, count) for own, mask in zip(found, masks, strict=True)
        ]

    def _extract(self, frame: np.ndarray, mask: np.ndarray | None, count: int) -> Found:
        return self._extract_alike([frame], [mask], count)[0]

    @torch.inference_mode()
    def _describe(self, frame: np.ndarray, points: np.ndarray) -> np.ndarray:
        height, width = (-(-side // 32) * 32 for side in frame.shape)
        padding = (0, width - frame.shape[1], 0, height - frame.shape[0])
        dense = functional.normalize(self.network.net(functional.pad(self._image(frame), padding, "replicate"))[0])
        values = self.network.interpolator(dense, torch.from_numpy(points).to(self.device)[None], height, width)
        return functional.normalize(values[0]).cpu().numpy()


class Aliked(_Peer):
    kind, signature, size = "aliked", "desc_head.agg_weights", 128
    threshold, coherence = 0.02, False

    def _build(self) -> nn.Module:
        network = kornia.feature.ALIKED("aliked-n16", _CANDIDATES, self.threshold)
        network.load_state_dict(self.weights)
        return network

    def _maps(self, frame: np.ndarray) -> tuple[Tensor, Tensor, Tensor]:
        """Dense features, scores, and the pixels that half the range of ALIKED's coordinates spans."""
        features, scores = self.network.extract_dense_map(self._image(frame).expand(-1, 3, -1, -1), channels_last=True)
        return features, scores, (torch.tensor(frame.shape[::-1], device=self.device) - 1) / 2

    @torch.inference_mode()
    def _extract(self, frame: np.ndarray, mask: np.ndarray | None, count: int) -> Found:
        features, scores, half = self._maps(frame)
        allowed = 1 if mask is None else torch.from_numpy(mask).to(self.device)
        (points,), (strengths,), _ = self.network.dkd(scores * allowed)
        points = points[strengths.argsort(descending=True)[:count]]
        return _within((points + 1) * half, self.network.desc_head(features, [points])[0][0], mask, count)

    @torch.inference_mode()
    def _describe(self, frame: np.ndarray, points: np.ndarray) -> np.ndarray:
        features, _, half = self._maps(frame)
        return (
            self.network.desc_head(features, [torch.from_numpy(points).to(self.device) / half - 1])[0][0].cpu().numpy()
        )


class _PatchPeer(_Peer):
    """A network on upright 32x32 patches about Harris corners."""

    radius, equalised = 20.0, False

    def _encode(self, patches: Tensor) -> Tensor:
        return self.network(patches)

    def _extract(self, frame: np.ndarray, mask: np.ndarray | None, count: int) -> Found:
        points = harris_corners(frame, mask, count)
        return points, self.describe(frame, points)

    @torch.inference_mode()
    def _describe(self, frame: np.ndarray, points: np.ndarray) -> np.ndarray:
        centres = torch.from_numpy(points).to(self.device)[None]
        frames = kornia.feature.laf_from_center_scale_ori(
            centres, centres.new_full((1, len(points), 1, 1), self.radius)
        )
        patches = kornia.feature.extract_patches_from_pyramid(self._image(frame), frames, 32)[0]
        with torch.autocast(self.device.type, torch.bfloat16, enabled=gains_by_bfloat16(self.device)):
            codes = torch.cat([self._encode(batch) for batch in patches.split(256)])
        return functional.normalize(codes.float()).cpu().numpy()


class TFeat(_PatchPeer):
    kind, signature, size = "tfeat", "descr.0.weight", 128

    def _build(self) -> nn.Module:
        network = kornia.feature.TFeat(pretrained=False)
        network.load_state_dict(self.weights)
        return network


class ResNet(_PatchPeer):
    """An ImageNet classifier with its top layers removed: ResNet-18 up to its third stage."""

    kind, signature, size = "resnet18", "layer4.1.conv2.weight", 1024

    def _build(self) -> nn.Module:
        network = torchvision.models.resnet18()
        network.load_state_dict(self.weights)
        return nn.Sequential(*list(network.children())[:7], nn.Flatten())

    def _encode(self, patches: Tensor) -> Tensor:
        colour = functional.instance_norm(patches).expand(-1, 3, -1, -1)
        return self.network(colour.contiguous(memory_format=torch.channels_last))


PEERS: dict[str, type[_Peer]] = {peer.kind: peer for peer in (XFeat, Aliked, TFeat, ResNet)}


def peer_model(weights: dict[str, Tensor], device: torch.device) -> ImageModel:
    """The peer that these weights belong to."""
    for peer in PEERS.values():
        if peer.signature in weights:
            return peer(weights, device)
    raise InputError(f"neither a pointnet-desc model nor the weights of {', '.join(PEERS)}")
