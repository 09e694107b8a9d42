"""`load`, and the interface that every descriptor shares."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from pointnet_desc.core.errors import InputError
from pointnet_desc.core.hardware import choose_device
from pointnet_desc.io.hub import resnet_weights
from pointnet_desc.io.shipped import shipped_models
from pointnet_desc.io.tensors import Stored, read_stored, write_stored
from pointnet_desc.models.base import Model
from pointnet_desc.models.classical import Harris, Sift
from pointnet_desc.models.clouds import Fpfh, LearnedCloudModel, SpinImages
from pointnet_desc.models.learned import LearnedModel
from pointnet_desc.models.trained import PRECISIONS, Trained
from pointnet_desc.voxels.networks import KINDS as VOXEL_KINDS

ModelLike = str | Path | Model
_CLASSICAL: dict[str, Callable[[], Model]] = {"sift": Sift, "harris": Harris, "fpfh": Fpfh, "spin": SpinImages}
LEARNED: dict[str, type[Trained[Any]]] = {"polar": LearnedModel, "cae": LearnedModel}
LEARNED |= dict.fromkeys(VOXEL_KINDS, LearnedCloudModel)


def rebuild(
    settings: dict[str, Any], weights: dict[str, Tensor], source: Path, device: torch.device, precision: str = "auto"
) -> Model:
    """The model that the file `source` describes."""
    kind = str(settings.get("kind"))
    try:
        if kind in _CLASSICAL:
            return _CLASSICAL[kind]()
        if kind in LEARNED:
            return LEARNED[kind](settings, weights, device, precision)
        from pointnet_desc.models.peers import peer_model  # Late: kornia and torchvision take a second to import.

        return peer_model(weights, device)
    except InputError as error:
        raise InputError(f"{source}: {error}") from None


def load(model: ModelLike = "thermal", device: str | torch.device = "auto", precision: str = "auto") -> Model:
    """A model by name ("thermal", "scan", "sift", "fpfh" and others), or from a model's or a peer's file.

    `precision` is "fp32", "bf16", "int8", or "auto" for the fastest that suits the hardware and the network.
    """
    if isinstance(model, Model):
        return model
    if precision not in ("auto", *PRECISIONS):
        raise InputError(f"unknown precision {precision!r}: use auto, fp32, bf16 or int8")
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


def load_for[Kind: Model](kind: type[Kind], model: ModelLike, device: str | torch.device) -> Kind:
    """A model that describes the `kind` of data at hand."""
    loaded = load(model, device)
    if not isinstance(loaded, kind):
        name = loaded.model_id if loaded is model else model
        raise InputError(f"the model {name} describes {loaded.takes}, and these are {kind.takes}")
    return loaded


def load_learned(model: ModelLike, purpose: str) -> Trained[Any]:
    """A model of ours, in fp32 on the CPU, for a `purpose` that needs its network."""
    loaded = load(model, "cpu", "fp32")
    if not isinstance(loaded, Trained):
        raise InputError(f"{purpose} needs a model trained by pointnet-desc, and {model} is not one")
    return loaded


def save(model: Model, path: Path, notes: dict[str, Any]) -> None:
    write_stored(path, Stored("model", model.weights, model.settings, notes))
