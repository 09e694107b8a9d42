"""`load`, and the interface that every descriptor shares."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from pointnet_desc.core.errors import InputError
from pointnet_desc.core.hardware import choose_device
from pointnet_desc.io.hub import resnet_weights
from pointnet_desc.io.shipped import shipped_models
from pointnet_desc.io.tensors import Stored, read_stored, write_stored
from pointnet_desc.models.base import ImageModel
from pointnet_desc.models.classical import Harris, Sift
from pointnet_desc.models.learned import LearnedModel

ModelLike = str | Path | ImageModel
_CLASSICAL = {"sift": Sift, "harris": Harris}
_LEARNED = ("polar", "cae")


def rebuild(
    settings: dict[str, Any], weights: dict[str, Tensor], source: Path, device: torch.device, precision: str = "auto"
) -> ImageModel:
    """The model that the file `source` describes."""
    kind = str(settings.get("kind"))
    try:
        if kind in _CLASSICAL:
            return _CLASSICAL[kind]()
        if kind in _LEARNED:
            return LearnedModel(settings, weights, device, precision)
        from pointnet_desc.models.peers import peer_model  # Late: kornia and torchvision take a second to import.

        return peer_model(weights, device)
    except InputError as error:
        raise InputError(f"{source}: {error}") from None


def load(model: ModelLike = "thermal", device: str | torch.device = "auto", precision: str = "auto") -> ImageModel:
    """A model by name ("thermal", "cae", "sift", "harris", "resnet18"), or from a model's or a peer's file.

    `precision` is "fp32", "bf16", or "auto" for bf16 where the hardware gains by it.
    """
    if isinstance(model, ImageModel):
        return model
    if precision not in ("auto", "fp32", "bf16"):
        raise InputError(f"unknown precision {precision!r}: use auto, fp32 or bf16")
    chosen, shipped = choose_device(device), shipped_models()
    if isinstance(model, str) and model in _CLASSICAL:
        return _CLASSICAL[model]()
    path = resnet_weights() if model == "resnet18" else shipped.get(str(model), Path(model))
    if not path.is_file():
        raise InputError(
            f"model {model}: no such file, and not one of {', '.join([*shipped, *_CLASSICAL, 'resnet18'])}"
        )
    stored = read_stored(path)
    if stored.kind not in ("model", None):
        raise InputError(f"{path} is a {stored.kind}, not a model")
    return rebuild(stored.encoder, stored.tensors, path, chosen, precision)


def load_learned(model: ModelLike, purpose: str) -> LearnedModel:
    """A model of ours, in fp32 on the CPU, for a `purpose` that needs its network."""
    loaded = load(model, "cpu", "fp32")
    if not isinstance(loaded, LearnedModel):
        raise InputError(f"{purpose} needs a model trained by pointnet-desc, and {model} is not one")
    return loaded


def save(model: ImageModel, path: Path, notes: dict[str, Any]) -> None:
    write_stored(path, Stored("model", model.weights, model.settings, notes))
