"""`reconstruct`."""

import logging
import shutil
from dataclasses import asdict, dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from pointnet_desc import __version__
from pointnet_desc.commands import exports
from pointnet_desc.core.errors import InputError, NoAnswer
from pointnet_desc.core.hardware import serial_numpy
from pointnet_desc.core.lazy import OnDemand
from pointnet_desc.core.records import PosedImages, Survey, View
from pointnet_desc.io.cloud_records import encode_ply
from pointnet_desc.io.colmap import CameraLike
from pointnet_desc.io.files import claim_outputs, replacing, write_bytes, write_json, write_text
from pointnet_desc.io.folders import image_root
from pointnet_desc.io.images import frame_bytes, palette_doubt, read_colours
from pointnet_desc.io.meshes import import_open3d
from pointnet_desc.io.outputs import note_written, written_in
from pointnet_desc.io.survey import read_survey
from pointnet_desc.io.workspace import Workspace
from pointnet_desc.models import ModelLike, load_for
from pointnet_desc.models.images import ImageModel
from pointnet_desc.report.reconstruction import render_reconstruction
from pointnet_desc.structure.fusion import Dense
from pointnet_desc.structure.surface import mesh_of
from pointnet_desc.tasks.densify import densify
from pointnet_desc.tasks.reconstruct import Recovered, recover

_FILES = ("database.db", "dense.ply", "mesh.ply", "summary.json", "report.html")
_FOLDERS = ("sparse", "undistorted", "hloc")
_WORKSPACE = ".unfinished"
_FULL = 2**24  # Free bytes.


@dataclass(frozen=True)
class Reconstruction:
    views: list[View]
    """The frames that were posed, by name."""
    points: np.ndarray
    """(P, 3) the sparse points."""
    dense: Dense | None
    summary: dict[str, Any]
    """As in summary.json."""

    def as_json(self) -> dict[str, Any]:
        return self.summary


def _copies(out: Path, survey: Survey) -> dict[Path, Path]:
    """Where each frame goes, unless it is there already."""
    pairs = ((out / "images" / name, path) for name, path in zip(survey.names, survey.paths, strict=True))
    return {copy: path for copy, path in pairs if not (copy.is_file() and copy.read_bytes() == frame_bytes(path))}


def _claim(out: Path, root: Path, survey: Survey, overwrite: bool) -> None:
    if root.resolve() == out.resolve() or any(
        root.resolve().is_relative_to((out / name).resolve()) for name in (*_FOLDERS, _WORKSPACE)
    ):
        raise InputError(f"the results would be written among the frames in {root}: choose another --out")
    sources, own = {path.resolve() for path in survey.paths}, written_in(out)
    for copy in _copies(out, survey):
        if copy.exists() and (copy not in own or copy.resolve() in sources):
            raise InputError(f"{copy} is another frame, which a copy would replace: choose another --out")
    # What lies there after a run on these frames was stopped while writing is that run's own.
    stopped = (out / _WORKSPACE / survey.fingerprint).exists()
    claim_outputs([out / name for name in _FILES], overwrite or stopped, [out / name for name in _FOLDERS])


def _summary(found: Recovered, cloud: Dense | None, span: tuple[float, float]) -> dict[str, Any]:
    model, survey, solution = found.in_own_pixels, found.frames.survey, found.solution
    return {
        "frames": len(survey.names),
        "posed": len(model.posed),
        "points": len(model.points),
        "observations": len(model.errors),
        "reprojection_error": float(model.errors.mean()),
        "pairs": {"verified": len(found.matched), "trusted": len(solution.pairs)},
        "cameras": [
            {
                "size": lens.camera.size[::-1],
                "focal": lens.focal,
                "distortion": lens.camera.distortion,
                "source": lens.source,
            }
            for lens in (model.lenses[index] for index in model.used_lenses)
        ],
        "gps": asdict(found.placing) if found.placing else None,
        "frames_with_gps": int(np.isfinite(survey.places[:, 0]).sum()),
        "dense_points": len(cloud.points) if cloud else None,
        "values": {"units": survey.units, "black": span[0], "white": span[1]},
        "left_out": [{"name": survey.names[frame], **reason._asdict()} for frame, reason in found.left_out.items()],
    }


def _write_ply(path: Path, cloud: Dense, span: tuple[float, float], faces: np.ndarray | None = None) -> None:
    columns = dict(zip(("nx", "ny", "nz"), cloud.normals.T, strict=True))
    columns |= dict.fromkeys(("red", "green", "blue"), exports.as_bytes(cloud.values, span)) | {"value": cloud.values}
    write_bytes(path, encode_ply(cloud.points, columns, faces))


def _write(out: Path, title: str, found: Recovered, cloud: Dense | None, mesh: bool) -> dict[str, Any]:
    """All but the frames' copies. Returns the summary."""
    survey, surface = found.frames.survey, mesh_of(cloud) if cloud and mesh else None
    sparse, keypoints = found.in_own_pixels, found.own_keypoints
    span = exports.value_range(OnDemand(survey.paths, read_colours), sparse.posed)
    greys = exports.as_bytes(values := exports.point_values(sparse, survey.images), span)
    trusted = {pair: found.matched[pair] for pair in found.solution.pairs}
    exports.write_project(out, survey, sparse, keypoints, trusted, greys)
    exports.write_undistorted(out / "undistorted", survey, sparse, greys, span)
    exports.write_for_hloc(out / "hloc", survey, found.features, keypoints, trusted)
    if cloud:
        _write_ply(out / "dense.ply", cloud, span)
    if surface:
        _write_ply(out / "mesh.ply", surface[0], span, surface[1])
    write_json(out / "summary.json", summary := _summary(found, cloud, span))
    shown = (cloud.points, cloud.values) if cloud else (sparse.points, values)
    write_text(out / "report.html", render_reconstruction(title, summary, survey, sparse, *shown))
    return summary


def _publish(staged: Path, out: Path, survey: Survey) -> None:
    """Earlier results give way only now that all the new ones are whole. The report comes last."""
    results, copies, earlier = [out / name for name in (*_FOLDERS, *_FILES)], _copies(out, survey), written_in(out)
    made = [path for path in results if (staged / path.name).exists()]
    write_text(out / _WORKSPACE / survey.fingerprint, "")
    note_written(out, {*earlier, *made, *copies})
    for copy, path in copies.items():
        write_bytes(copy, frame_bytes(path))
    frames = {out / "images" / name for name in survey.names}
    sources = {path.resolve() for path in survey.paths}
    for path in earlier - frames - {*made}:  # It would not fit the new model.
        if path.resolve().is_relative_to(out.resolve()) and path.resolve() not in sources:
            path.unlink(missing_ok=True)
    for path in made:
        with replacing(path) as place:
            (staged / path.name).rename(place)
    note_written(out, {*made, *copies, *(earlier & frames)})


def _recovered(survey: Survey, model: ImageModel, seed: int, workspace: Workspace) -> Recovered:
    try:
        return recover(survey, model, seed, workspace)
    except NoAnswer as reason:
        raise NoAnswer(f"{reason}{palette_doubt(survey.paths[:3])}") from None


@serial_numpy()
def reconstruct(
    images: str | Path,
    out: str | Path,
    model: ModelLike = "thermal",
    *,
    camera: CameraLike | None = None,
    focal: float | None = None,
    dense: bool = False,
    mesh: bool = False,
    masks: str | Path | None = None,
    device: str = "auto",
    seed: int = 0,
    overwrite: bool = False,
) -> Reconstruction:
    """Poses and points from a folder of frames. `focal` is in pixels, and `mesh` implies `dense`."""
    images, out = Path(images), Path(out)
    if mesh:
        import_open3d()
    if images.resolve() == out.resolve() and (out / "images").is_dir():  # A COLMAP project, before it has a model.
        images = images / "images"
    encoder = load_for(ImageModel, model, device)
    survey = read_survey(images, camera, focal, Path(masks) if masks else None)
    _claim(out, image_root(images), survey, overwrite)
    workspace = Workspace(out / _WORKSPACE).depending_on(__version__, survey.fingerprint, encoder.model_id)

    found = _recovered(survey, encoder, seed, workspace)
    cloud = densify(found.model, found.frames, found.workspace) if dense or mesh else None
    if cloud and not len(cloud.points):
        raise NoAnswer("dense matching: no depth is confirmed by another frame; the camera must also move sideways")

    title = (images.resolve().parent if images.name == "images" else images.resolve()).name
    with TemporaryDirectory(dir=out / _WORKSPACE) as staged:
        try:
            summary = _write(Path(staged), title, found, cloud, mesh)
        except (RuntimeError, ValueError) as error:  # As pycolmap and h5py report a write that failed.
            if shutil.disk_usage(staged).free > _FULL:
                raise
            raise InputError(f"cannot write {out}: the disk is full") from error
        _publish(Path(staged), out, survey)
    workspace.remove()
    return Reconstruction(found.views, found.model.points, cloud, summary)


@serial_numpy()
def pose_frames(
    folder: Path, model: ImageModel, camera: CameraLike | None, focal: float | None, masks: Path | None, seed: int
) -> PosedImages:
    """The frames that can be posed, with nothing written."""
    found = _recovered(survey := read_survey(folder, camera, focal, masks), model, seed, Workspace())
    for frame, reason in found.left_out.items():
        logging.getLogger(__name__).warning("left out %s: %s", survey.names[frame], reason.why)
    images = OnDemand([survey.paths[frame] for frame in found.model.posed], read_colours)
    allowed = None if survey.masks is None else OnDemand(found.model.posed.tolist(), survey.masks.__getitem__)
    return PosedImages(found.views, images, allowed)
