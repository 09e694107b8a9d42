"""What kind of data a folder holds."""

from pathlib import Path
from typing import Literal

from pointnet_desc.io.clouds import TEXT_SUFFIXES, list_clouds
from pointnet_desc.io.depth import find_sequences
from pointnet_desc.io.folders import frame_files, is_posed
from pointnet_desc.io.threedmatch import find_scenes


def kind_of(folder: Path) -> Literal["images", "depth", "benchmark", "clouds"]:
    """Where images and clouds lie together, the more numerous decide: the others are previews, or a result."""
    if is_posed(folder) or folder.is_file():
        return "images"
    if find_sequences(folder):
        return "depth"
    if find_scenes(folder):
        return "benchmark"
    images = frame_files(folder)
    clouds = [path for path in list_clouds(folder) if not images or path.suffix.lower() not in TEXT_SUFFIXES]
    return "clouds" if clouds and len(clouds) >= len(images) else "images"
