"""Records to pycolmap's objects and back. It is imported here alone, and its pixel centres are at +0.5."""

import signal
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

import cv2  # noqa: F401
import numpy as np
import PIL.Image  # noqa: F401

# isort: split
import pycolmap as _pycolmap  # Last: imported before OpenCV or Pillow, it makes their PNG writers crash.

from pointnet_desc.core.records import Lens
from pointnet_desc.core.rigid import rigid
from pointnet_desc.io.colmap import camera_from_parameters, camera_parameters
from pointnet_desc.structure.records import Keypoints, Pair, Sparse

pycolmap: Any = _pycolmap
with suppress(
    ValueError, TypeError
):  # Its logger takes over SIGTERM, to print a stack trace. Only the main thread may undo that.
    signal.signal(signal.SIGTERM, signal.getsignal(signal.SIGTERM))


@contextmanager
def quiet() -> Iterator[None]:
    level, pycolmap.logging.minloglevel = pycolmap.logging.minloglevel, int(pycolmap.logging.FATAL)
    try:
        yield
    finally:
        pycolmap.logging.minloglevel = level


def _camera(lens: Lens, lens_id: int) -> Any:
    name, parameters = camera_parameters(lens.camera, None if lens.source == "camera" else "SIMPLE_RADIAL")
    height, width = lens.camera.size
    return pycolmap.Camera(
        camera_id=lens_id + 1, model=name, width=width, height=height, params=parameters, has_prior_focal_length=True
    )


def fill_database(
    database: Any,
    names: Sequence[str],
    lenses: Sequence[Lens],
    lens_ids: np.ndarray,
    keypoints: Keypoints,
    matches: Mapping[Pair, np.ndarray],
) -> None:
    """IDs are our numbers plus one. `matches` (M, 2) count from each frame's first keypoint, and are verified."""
    with pycolmap.DatabaseTransaction(database):
        cameras = [_camera(lens, index) for index, lens in enumerate(lenses)]
        for camera in cameras:
            database.write_camera(camera, True)
            rig = pycolmap.Rig(rig_id=camera.camera_id)
            rig.add_ref_sensor(camera.sensor_id)
            database.write_rig(rig, True)
        for index, name in enumerate(names):
            image = pycolmap.Image(name=name, camera_id=int(lens_ids[index]) + 1, image_id=index + 1)
            database.write_image(image, True)
            frame = pycolmap.Frame(frame_id=image.image_id, rig_id=image.camera_id)
            frame.add_data_id(image.data_id)
            database.write_frame(frame, True)
            database.write_keypoints(image.image_id, (keypoints.of(index) + 0.5).astype(np.float32))
        for (a, b), indices in matches.items():
            database.write_matches(a + 1, b + 1, indices.astype(np.uint32))
            kind = pycolmap.TwoViewGeometryConfiguration.CALIBRATED
            geometry = pycolmap.TwoViewGeometry(config=kind, inlier_matches=indices.astype(np.uint32))
            database.write_two_view_geometry(a + 1, b + 1, geometry)


def to_reconstruction(
    model: Sparse, names: Sequence[str] = (), keypoints: Keypoints | None = None, greys: np.ndarray | None = None
) -> Any:
    """With `keypoints`, an image lists all of its own, as in the database. Otherwise it lists its observations."""
    result, tracks = pycolmap.Reconstruction(), model.tracks
    for index in model.used_lenses:
        result.add_camera_with_trivial_rig(_camera(model.lenses[index], index))
    slots = np.empty(len(tracks.positions), np.int64)
    for frame in model.posed.tolist():
        rows = tracks.in_view(frame)
        slots[rows] = tracks.keypoint_ids[rows] - keypoints.starts[frame] if keypoints else np.arange(len(rows))
        pixels = keypoints.of(frame) if keypoints else tracks.positions[rows]
        image = pycolmap.Image(
            names[frame] if names else str(frame), pixels + 0.5, model.lens_ids[frame] + 1, frame + 1
        )
        result.add_image_with_trivial_frame(image, pycolmap.Rigid3d(model.poses[frame, :3]))
    order = np.argsort(tracks.point_ids, kind="stable")
    elements = list(
        map(pycolmap.TrackElement, (tracks.view_ids[order] + 1).tolist(), slots[order].tolist(), strict=True)
    )
    ends = np.cumsum([0, *np.bincount(tracks.point_ids)]).tolist()
    colours = np.zeros((len(model.points), 3), np.uint8) + (0 if greys is None else greys[:, None])
    for point, colour, start, end in zip(model.points, colours, ends, ends[1:], strict=False):
        result.add_point3D(point, pycolmap.Track(elements[start:end]), colour)
    return result


def with_cameras_of(reconstruction: Any, model: Sparse) -> Sparse:
    """`model` with the reconstruction's lenses and poses."""
    lenses, poses = list(model.lenses), model.poses.copy()
    for camera_id, camera in reconstruction.cameras.items():
        found = camera_from_parameters(camera.model_name, (camera.height, camera.width), camera.params)
        lenses[camera_id - 1] = replace(lenses[camera_id - 1], camera=found)
    for image_id in reconstruction.reg_image_ids():
        matrix = reconstruction.image(image_id).cam_from_world().matrix()
        poses[image_id - 1] = rigid(matrix[:, :3], matrix[:, 3])
    return replace(model, lenses=lenses, poses=poses)
