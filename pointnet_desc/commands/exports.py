"""A reconstruction's files: COLMAP's, the splatting trainers' and hloc's."""

import errno
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from pointnet_desc.core.frames import as_frame, luminance, read_at
from pointnet_desc.core.geometry import transform, undistort
from pointnet_desc.core.lazy import OnDemand
from pointnet_desc.core.records import Camera, Features, Lens, Matches, Survey
from pointnet_desc.core.threads import in_threads
from pointnet_desc.io.files import write_bytes
from pointnet_desc.io.hloc import write_hloc
from pointnet_desc.io.images import encode_picture, read_colours
from pointnet_desc.structure.colmap import fill_database, pycolmap, quiet, to_reconstruction
from pointnet_desc.structure.records import Keypoints, Pair, Sparse

_SAMPLED_FRAMES = 32


def value_range(images: Sequence[np.ndarray], frames: np.ndarray) -> tuple[float, float]:
    """What 0 and 255 stand for. One range serves all the frames, so that a surface looks the same in each."""
    sample = [images[frame] for frame in frames[:: len(frames) // _SAMPLED_FRAMES + 1]]
    if all(image.dtype == np.uint8 for image in sample):
        return 0, 255
    low, high = np.percentile(
        np.concatenate([as_frame(luminance(image))[::5, ::5].ravel() for image in sample]), [0.5, 99.5]
    )
    return float(low), float(high if high > low else low + 1)


def as_bytes(values: np.ndarray, span: tuple[float, float]) -> np.ndarray:
    return (
        np.nan_to_num((values.astype(np.float32) - span[0]) * (255 / (span[1] - span[0])) + 0.5)
        .clip(0, 255)
        .astype(np.uint8)
    )


def point_values(model: Sparse, images: Sequence[np.ndarray]) -> np.ndarray:
    """(P,) the mean of each point's observations."""
    tracks, values = model.tracks, np.empty(len(model.tracks.positions))
    for frame in model.posed:
        rows = tracks.in_view(frame)
        values[rows] = read_at(as_frame(images[frame]), tracks.positions[rows])
    return np.bincount(tracks.point_ids, values) / np.bincount(tracks.point_ids)


def _write_model(
    folder: Path, model: Sparse, names: Sequence[str], keypoints: Keypoints | None, greys: np.ndarray
) -> None:
    """As text, and in binary too, since COLMAP reads a name from text only up to its first space."""
    reconstruction = to_reconstruction(model, names, keypoints, greys)
    reconstruction.update_point_3d_errors()
    folder.mkdir(parents=True, exist_ok=True)
    with quiet():
        reconstruction.write_binary(folder)
        reconstruction.write_text(folder)
        # Its writers do not notice a full disk.
        if not all((folder / f"{name}.txt").read_bytes().endswith(b"\n") for name in ("cameras", "images", "points3D")):
            raise OSError(errno.ENOSPC, "the model was cut short")
        pycolmap.Reconstruction().read_binary(folder)


def write_project(
    out: Path, survey: Survey, model: Sparse, keypoints: Keypoints, matched: Mapping[Pair, Matches], greys: np.ndarray
) -> None:
    """`sparse/` and `database.db`."""
    _write_model(out / "sparse", model, survey.names, keypoints, greys)
    with quiet(), pycolmap.Database.open(out / "database.db") as database:
        indices = {pair: matches.indices for pair, matches in matched.items()}
        fill_database(database, survey.names, model.lenses, model.lens_ids, keypoints, indices)


def _pinhole(camera: Camera) -> Camera:
    """With its axis through the middle, which splatting trainers assume, and no pixel outside the frame."""
    size = camera.size[::-1]
    matrix = cv2.getOptimalNewCameraMatrix(camera.matrix, np.array(camera.distortion), size, 0, size, True)[0]
    return Camera(np.asarray(matrix), camera.size)


def write_undistorted(out: Path, survey: Survey, model: Sparse, greys: np.ndarray, span: tuple[float, float]) -> None:
    """`images/` in 8-bit RGB, and `sparse/0` with pinhole cameras."""
    pinholes, positions = [_pinhole(lens.camera) for lens in model.lenses], model.tracks.positions.copy()
    names = [name if name.endswith(".png") else f"{name}.png" for name in survey.names]

    def write(frame: int) -> None:
        camera, pinhole, rows = (
            model.views[frame].camera,
            pinholes[model.lens_ids[frame]],
            model.tracks.in_view(frame),
        )
        image = as_bytes(read_colours(survey.paths[frame]), span)
        image = cv2.undistort(image, camera.matrix, np.array(camera.distortion), None, pinhole.matrix)
        write_bytes(
            out / "images" / names[frame],
            encode_picture(image if image.ndim == 3 else np.dstack([image] * 3), ".png"),
        )
        positions[rows] = transform(pinhole.matrix @ np.linalg.inv(camera.matrix), undistort(camera, positions[rows]))

    in_threads(write, model.posed.tolist(), "undistorting")
    lenses, tracks = [Lens(camera, "camera") for camera in pinholes], replace(model.tracks, positions=positions)
    _write_model(out / "sparse" / "0", replace(model, lenses=lenses, tracks=tracks), names, None, greys)


def write_for_hloc(
    out: Path, survey: Survey, features: Sequence[Features], keypoints: Keypoints, matched: Mapping[Pair, Matches]
) -> None:
    placed = OnDemand(range(len(features)), lambda frame: replace(features[frame], points=keypoints.of(frame)))
    out.mkdir()
    write_hloc(out, survey.names, survey.sizes.tolist(), placed, matched)
