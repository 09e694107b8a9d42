"""Train local descriptors on your own sensor's unlabelled data, and put them to work."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from pointnet_desc.commands.codebook import codebook as codebook
    from pointnet_desc.commands.codebook import load_codebook as load_codebook
    from pointnet_desc.commands.demo import demo as demo
    from pointnet_desc.commands.evaluate import evaluate as evaluate
    from pointnet_desc.commands.export import export as export
    from pointnet_desc.commands.library import load_library as load_library
    from pointnet_desc.commands.locate import locate as locate
    from pointnet_desc.commands.match import match as match
    from pointnet_desc.commands.reconstruct import reconstruct as reconstruct
    from pointnet_desc.commands.register import register as register
    from pointnet_desc.commands.train import train as train
    from pointnet_desc.core.errors import InputError as InputError
    from pointnet_desc.core.errors import NoAnswer as NoAnswer
    from pointnet_desc.core.records import Features as Features
    from pointnet_desc.core.records import Matches as Matches
    from pointnet_desc.io.clouds import read_cloud as read_cloud
    from pointnet_desc.io.images import read_image as read_image
    from pointnet_desc.models import load as load
    from pointnet_desc.models.laf import laf_descriptor as laf_descriptor
    from pointnet_desc.pipeline.vote import pair_probability as pair_probability
    from pointnet_desc.voxels.thin import choose_voxel_size as choose_voxel_size

# Each name is imported on first use, so that `--help` needs no torch, and matching no Lightning.
_HOMES = {
    "Features": "core.records",
    "InputError": "core.errors",
    "Matches": "core.records",
    "NoAnswer": "core.errors",
    "choose_voxel_size": "voxels.thin",
    "codebook": "commands.codebook",
    "demo": "commands.demo",
    "evaluate": "commands.evaluate",
    "export": "commands.export",
    "laf_descriptor": "models.laf",
    "load": "models",
    "load_codebook": "commands.codebook",
    "load_library": "commands.library",
    "locate": "commands.locate",
    "match": "commands.match",
    "pair_probability": "pipeline.vote",
    "read_cloud": "io.clouds",
    "read_image": "io.images",
    "reconstruct": "commands.reconstruct",
    "register": "commands.register",
    "train": "commands.train",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
