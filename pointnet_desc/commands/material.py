"""What `train` makes of a folder or a mesh: the data to learn from, and a test on what is held out."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch

from pointnet_desc.core.chance import derive_seed
from pointnet_desc.core.encoder import PairSource
from pointnet_desc.core.errors import InputError, NoAnswer
from pointnet_desc.core.frames import luminance
from pointnet_desc.core.hardware import serial_numpy
from pointnet_desc.core.lazy import OnDemand
from pointnet_desc.core.records import MatchedScans, PosedImages, Tracks, View
from pointnet_desc.core.resizing import at_working_size, resized_pixels, working_scale
from pointnet_desc.core.threads import in_threads
from pointnet_desc.evaluation.images import describe_tracks, patch_pairs
from pointnet_desc.evaluation.keypoints import draw_test, score_keypoints
from pointnet_desc.evaluation.patches import Scored, by_distance
from pointnet_desc.evaluation.truth import WarpedTruth
from pointnet_desc.io.folders import ImageFiles, image_root, is_posed, list_images, read_posed
from pointnet_desc.io.meshes import is_mesh, read_textured
from pointnet_desc.models import load_for
from pointnet_desc.models.images import ImageModel
from pointnet_desc.patches.augment import PatchSettings
from pointnet_desc.patches.network import PatchNetwork
from pointnet_desc.synthetic.render import PIXELS, Renderer
from pointnet_desc.tasks.codebook_images import triangulate_scene
from pointnet_desc.training.config import PairSettings, ScanPairSettings
from pointnet_desc.training.frame_pairs import FramePairs
from pointnet_desc.training.frame_store import FrameStore
from pointnet_desc.training.scan_pairs import ScanPairs
from pointnet_desc.training.scan_scenes import generated_scene
from pointnet_desc.training.scan_split import split_scans
from pointnet_desc.training.scan_store import Overlap, find_overlaps
from pointnet_desc.training.split import split_frames
from pointnet_desc.training.track_pairs import Mixture, TrackPairs
from pointnet_desc.voxels.network import VoxelNetwork

_TEST_MATCHES = 3000
_RENDERS, _HELD_RENDERS = 162, 12
_MOST_POSED = 300


@dataclass(frozen=True)
class Material:
    count: int
    """Of the frames or clouds that are trained on."""
    held_out: list[str]
    baseline: str
    """The classical model to compare with."""
    score: Callable[[Any], Scored]
    """Scores a model on what is held out."""
    training: PairSource
    validation: PairSource
    tracks: int = 0
    """Points that are learned from as several real frames show them."""


def _recorded(data: Path) -> tuple[ImageFiles, Sequence[np.ndarray], list[str]]:
    """The frames to train on, those held out, and their names."""
    split = split_frames(list_images(data))
    if not split.training:
        raise InputError(f"{data}: too little data: training needs two or more frames that show different things")
    names = [str(path.relative_to(data)) for path in split.held_out]
    return ImageFiles(split.training), ImageFiles(split.held_out), names


def _rendered(data: Path, seed: int) -> tuple[Sequence[np.ndarray], Sequence[np.ndarray], list[str]]:
    views = Renderer(read_textured(data)).around(
        _RENDERS, PIXELS, np.random.default_rng(derive_seed(seed)), "rendering"
    )
    frames = [luminance(render.image) for render in views]
    return frames[_HELD_RENDERS:], frames[:_HELD_RENDERS], [f"view {index + 1}" for index in range(_HELD_RENDERS)]


def _real_tracks(data: Path, training: ImageFiles, device: torch.device) -> tuple[list[int], list[View], Tracks]:
    """Which of the training frames have poses, their views, and their tracks as the shipped model finds them."""
    places = {path: index for index, path in enumerate(training.paths)}
    scene, root = read_posed(data), image_root(data)
    own = [index for index, view in enumerate(scene.views) if root / view.name in places][:_MOST_POSED]
    views = [scene.views[index] for index in own]
    if len(views) < 2:
        raise NoAnswer("fewer than two of the training frames have poses")
    scene = PosedImages(views, OnDemand(own, scene.images.__getitem__))
    with serial_numpy():
        tracks = triangulate_scene(at_working_size(scene), load_for(ImageModel, "thermal", device)).tracks
    scales = np.array([working_scale(view.camera.size) for view in views])[tracks.view_ids, None]
    return (
        [places[root / view.name] for view in views],
        views,
        replace(tracks, positions=resized_pixels(tracks.positions, 1 / scales)),
    )


def _with_tracks(data: Path, training: ImageFiles, warped: FramePairs, device: torch.device) -> tuple[PairSource, int]:
    """Pairs of real views mixed into the warped ones, and the number of tracks. Poses are a bonus, and not needed."""
    try:
        frames, views, tracks = _real_tracks(data, training, device)
        real = TrackPairs(OnDemand(frames, warped.frames.__getitem__), views, tracks, warped.network, warped.settings)
    except (InputError, NoAnswer) as error:
        logging.getLogger(__name__).warning("training without the poses: %s", error)
        return warped, 0
    return Mixture(real, warped.settings.track_share, warped), tracks.point_count


def of_frames(data: Path, network: PatchNetwork, settings: PairSettings, device: torch.device, seed: int) -> Material:
    training, held_out, names = _rendered(data, seed) if is_mesh(data) else _recorded(data)
    truth = WarpedTruth(held_out, names, None, seed=0)
    try:
        pairs = patch_pairs(truth, seed=0)
    except NoAnswer:
        raise InputError(f"{data}: too little data: frames such as {names[0]} are too small or too plain") from None
    # The default augmentation whatever the config, so that runs compare; but no roll that the run is not taught.
    standard = PairSettings(patches=PatchSettings(roll=settings.patches.roll))
    warped = FramePairs(FrameStore(training, device), network, settings)
    source, tracks = cast(PairSource, warped), 0
    if isinstance(training, ImageFiles) and settings.track_share and settings.picked_by != "grid" and is_posed(data):
        source, tracks = _with_tracks(data, training, warped, device)
    return Material(
        len(training),
        names,
        "sift",
        lambda model: by_distance(describe_tracks(model, truth), pairs),
        source,
        FramePairs(FrameStore(truth.frames, device), network, standard),
        tracks,
    )


def of_scans(
    data: Path, network: VoxelNetwork, settings: ScanPairSettings, device: torch.device, seed: int
) -> Material:
    if is_mesh(data):
        raise InputError(f"{data}: a mesh trains image models alone, and this config is for scans")
    split, random = split_scans(data, network.finest, settings, seed), np.random.default_rng(derive_seed(seed, 1))

    def store(scenes: Iterator[tuple[int, MatchedScans]]) -> list[Overlap]:
        parts = (find_overlaps(scene, source, network, settings.slack, random, device) for source, scene in scenes)
        return [overlap for part in parts for overlap in part]

    recorded = store(split.training)
    if not recorded:
        apart = f" from cameras {settings.baseline:g} m apart" if settings.baseline else ""
        raise InputError(f"{data}: too little data: no two of its scans show one place{apart}")
    count = settings.generated_scenes if settings.generated_share else 0

    def generate(index: int) -> list[Overlap]:
        own = np.random.default_rng(derive_seed(seed, 2, index))
        scene = generated_scene(network.finest, settings, own)
        return find_overlaps(scene, -1 - index, network, settings.slack, own, device)

    with serial_numpy():
        generated = [overlap for part in in_threads(generate, range(count), "generating scenes") for overlap in part]
    tests = [draw_test(scene, _TEST_MATCHES // len(split.held_out), 0) for scene in split.held_out]
    return Material(
        split.count,
        split.names,
        "fpfh",
        lambda model: score_keypoints(model, tests),
        ScanPairs(recorded, generated, network, settings),
        ScanPairs(store(enumerate(split.held_out)), [], network, settings),
    )
