"""Cameras and poses in COLMAP's text format. Its pixel centres are at +0.5, and are converted here alone."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from pointnet_desc.core.errors import InputError
from pointnet_desc.core.records import Camera, View
from pointnet_desc.io.files import read_text, write_text

CameraLike = str | Path | np.ndarray | Camera

# The number of focal lengths, and of distortion terms, which are the first of OpenCV's.
_MODELS = {
    "SIMPLE_PINHOLE": (1, 0),
    "PINHOLE": (2, 0),
    "SIMPLE_RADIAL": (1, 1),
    "RADIAL": (1, 2),
    "OPENCV": (2, 4),
    "FULL_OPENCV": (2, 8),
}


def _numbers(fields: list[str], count: int) -> np.ndarray:
    values = np.array(fields, float)
    if len(values) != count or not np.isfinite(values).all():
        raise ValueError(f"expected {count} finite numbers")
    return values


def camera_from_parameters(model: str, size: tuple[int, int], parameters: np.ndarray) -> Camera:
    focals, terms = _MODELS[model]
    focal, (x, y), distortion = np.split(parameters, [focals, focals + 2])
    matrix = np.array([[focal[0], 0, x - 0.5], [0, focal[-1], y - 0.5], [0, 0, 1]])
    return Camera(matrix, size, (*distortion.tolist(), *[0.0] * (8 - terms)))


def camera_parameters(camera: Camera, model: str | None = None) -> tuple[str, list[float]]:
    """A model and its parameters. By default it is the simplest with two focal lengths that holds the camera."""
    terms = np.trim_zeros(camera.distortion, "b")
    model = model or ("FULL_OPENCV" if len(terms) > 4 else "OPENCV" if len(terms) else "PINHOLE")
    focals, count = _MODELS[model]
    return model, [*np.diag(camera.matrix)[:focals], *(camera.matrix[:2, 2] + 0.5), *(*terms, *[0.0] * 8)[:count]]


def _camera(line: str) -> tuple[int, Camera]:
    camera_id, model, width, height, *fields = line.split()
    if model not in _MODELS:
        raise ValueError(f"the camera model {model} is not one of {', '.join(_MODELS)}")
    camera = camera_from_parameters(model, (int(height), int(width)), _numbers(fields, sum(_MODELS[model]) + 2))
    if np.diag(camera.matrix).min() <= 0:
        raise ValueError("a focal length must be positive")
    return int(camera_id), camera


def _view(line: str, cameras: dict[int, Camera]) -> View:
    _, *fields, camera_id, name = line.split(maxsplit=9)
    if int(camera_id) not in cameras:
        raise ValueError(f"camera {camera_id} is not in cameras.txt")
    values, pose = _numbers(fields, 7), np.eye(4)
    pose[:3, :3], pose[:3, 3] = Rotation.from_quat(values[[1, 2, 3, 0]]).as_matrix(), values[4:]
    return View(name, cameras[int(camera_id)], pose)


def _records[T](path: Path, parse: Callable[[str], T]) -> Iterator[T]:
    for number, line in enumerate(read_text(path).splitlines(), 1):
        fields = line.split()
        # The line after a pose lists its 2-D points as triples of numbers. Files made by hand often leave it out.
        is_point_list = len(fields) % 3 == 0 and fields and fields[-1].lstrip("-").isdecimal()
        if not fields or fields[0].startswith("#") or (is_point_list and path.name == "images.txt"):
            continue
        try:
            yield parse(line.strip())
        except ValueError as error:
            raise InputError(f"{path}, line {number}: {error}") from None


def read_cameras(path: Path) -> dict[int, Camera]:
    """A cameras.txt, by ID."""
    if not (cameras := dict(_records(path, _camera))):
        raise InputError(f"{path}: it lists no camera")
    return cameras


def camera_for(shape: tuple[int, ...], cameras: list[Camera] | np.ndarray | None) -> Camera | None:
    """Of the cameras that a user gave, the one for a frame of this shape."""
    size = shape[0], shape[1]
    if not isinstance(cameras, list):
        return None if cameras is None else Camera(cameras, size)
    fitting = [camera for camera in cameras if camera.size == size]
    if not fitting:
        sizes = ", ".join(dict.fromkeys(f"{camera.size[1]}x{camera.size[0]}" for camera in cameras))
        raise InputError(f"the frame is {size[1]}x{size[0]}, but the camera is {sizes}")
    if (camera := Camera.shared_by(fitting)) is None:
        raise InputError(f"{len(fitting)} different cameras are {size[1]}x{size[0]}: give the frame's alone")
    return camera


def given_cameras(camera: CameraLike | None) -> list[Camera] | np.ndarray | None:
    if camera is None or isinstance(camera, Camera):
        return None if camera is None else [camera]
    if isinstance(camera, str | Path):
        return list(read_cameras(Path(camera, "cameras.txt") if Path(camera).is_dir() else Path(camera)).values())
    matrix = np.array(camera, float)
    if matrix.shape != (3, 3) or not np.isfinite(matrix).all() or (np.diag(matrix) <= 0).any() or matrix[2, :2].any():
        raise InputError("a camera must be a cameras.txt, or a matrix [[fx, 0, cx], [0, fy, cy], [0, 0, 1]]")
    return matrix


def read_views(folder: Path) -> list[View]:
    """The views of the model in `folder` or in `folder/0`, ordered by name."""
    model = folder / "0" if (folder / "0").is_dir() and not (folder / "images.txt").exists() else folder
    if (model / "images.bin").exists() and not (model / "images.txt").exists():
        raise InputError(
            f"{model} is a binary COLMAP model: convert it with 'colmap model_converter --output_type TXT'"
        )
    cameras = read_cameras(model / "cameras.txt")
    views = sorted(_records(model / "images.txt", lambda line: _view(line, cameras)), key=lambda view: view.name)
    if len({view.name for view in views}) < len(views):
        raise InputError(f"{model / 'images.txt'}: an image has two poses")
    return views


def write_views(folder: Path, views: Sequence[View]) -> None:
    """A model with one camera a view, and no points."""
    cameras, images = [], []
    for index, view in enumerate(views, 1):
        (model, parameters), pose = camera_parameters(view.camera), view.camera_from_world
        cameras.append([index, model, *view.camera.size[::-1], *parameters])
        quaternion = Rotation.from_matrix(pose[:3, :3]).as_quat()[[3, 0, 1, 2]]
        images += [[index, *quaternion, *pose[:3, 3], index, view.name], []]
    for name, rows in (("cameras", cameras), ("images", images), ("points3D", [])):
        write_text(folder / f"{name}.txt", "".join(" ".join(map(str, row)) + "\n" for row in rows))
