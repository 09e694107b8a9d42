"""`reconstruct` with only the focal length given, beside COLMAP's own SIFT pipeline at its best.

python benchmarks/reconstruct.py DATA [--sets house gnome temple] [--seeds 5]
"""

import argparse
import shutil
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from objects import FOLDERS

import pointnet_desc as pnd
from pointnet_desc.core.frames import as_frame, to_bytes
from pointnet_desc.core.hardware import serial_numpy
from pointnet_desc.core.rigid import orientation_errors
from pointnet_desc.io.colmap import read_views
from pointnet_desc.io.survey import read_survey
from pointnet_desc.io.workspace import Workspace
from pointnet_desc.structure.bundle import adjusted
from pointnet_desc.structure.colmap import pycolmap, quiet
from pointnet_desc.structure.solve import SCALE
from pointnet_desc.tasks.reconstruct import recover


def scored(poses: dict[str, np.ndarray], true: dict[str, np.ndarray]) -> str:
    if len(poses) < 3:
        return f"{len(poses)} of {len(true)}"
    errors = orientation_errors(np.array([true[name] for name in poses]), np.array(list(poses.values())))
    return f"{len(poses)} of {len(true)}, median {np.median(errors):.2f}, worst {errors.max():.2f} degrees"


def ours(images: Path, true: dict, focal: float | None, seed: int, shuffled: bool, device: str) -> str:
    with tempfile.TemporaryDirectory() as scratch:
        order = np.random.default_rng(seed).permutation(list(true)) if shuffled else list(true)
        names = {f"{index:03}{Path(name).suffix}": name for index, name in enumerate(order)}
        Path(scratch, "in").mkdir()
        for copy, name in names.items():
            shutil.copy(images / name, Path(scratch, "in", copy))
        start = time.perf_counter()
        try:
            result = pnd.reconstruct(Path(scratch, "in"), Path(scratch, "out"), focal=focal, seed=seed, device=device)
        except pnd.NoAnswer as reason:
            return f"no answer: {reason}"
        seconds, summary = time.perf_counter() - start, result.summary
    poses = {names[view.name]: view.camera_from_world for view in result.views}
    error, found = summary["reprojection_error"], summary["cameras"][0]["focal"]
    return f"{scored(poses, true)}; {error:.2f} px; focal {found:.0f}; {seconds:.1f} s"


@serial_numpy()
def refinement(images: Path, focal: float, device: str) -> str:
    """The same observations before and after, each adjusted by itself."""
    found = recover(read_survey(images, None, focal, None), pnd.load("thermal", device), 0, Workspace())
    after = found.solution.model
    before = replace(
        after, tracks=replace(after.tracks, positions=found.keypoints.positions[after.tracks.keypoint_ids])
    )
    return "{:.2f} px as detected, {:.2f} px refined".format(
        *(adjusted(one, SCALE).errors.mean() for one in (before, after))
    )


def colmap(folder: Path, true: dict, camera, equalised: bool, masked: bool, seed: int) -> str:
    """On stretched frames, with a low peak threshold, all pairs, and the focal length held."""
    with tempfile.TemporaryDirectory() as scratch, quiet():
        images, masks, database = (Path(scratch, name) for name in ("images", "masks", "database.db"))
        images.mkdir(), masks.mkdir()
        start, names = time.perf_counter(), {f"{Path(name).stem}.png": name for name in true}
        for copy, name in names.items():
            cv2.imwrite(str(images / copy), to_bytes(as_frame(pnd.read_image(folder / "images" / name)), equalised))
            if masked:
                shutil.copy(folder / "masks" / copy, masks / f"{copy}.png")
        parameters = f"{np.diag(camera.matrix)[:2].mean()},{camera.size[1] / 2},{camera.size[0] / 2}"
        reader = pycolmap.ImageReaderOptions(
            camera_model="SIMPLE_PINHOLE", camera_params=parameters, mask_path=masks if masked else ""
        )
        extraction = pycolmap.FeatureExtractionOptions()
        extraction.sift.peak_threshold = 0.002
        pycolmap.set_random_seed(seed)
        pycolmap.extract_features(
            database,
            images,
            camera_mode=pycolmap.CameraMode.SINGLE,
            reader_options=reader,
            extraction_options=extraction,
        )
        pycolmap.match_exhaustive(database)
        options = pycolmap.IncrementalPipelineOptions(ba_refine_focal_length=False, random_seed=seed)
        models = pycolmap.incremental_mapping(database, images, scratch, options).values()
        seconds, best = time.perf_counter() - start, max(models, key=lambda model: model.num_reg_images(), default=None)
    posed = [best.image(image_id) for image_id in best.reg_image_ids()] if best else []
    return f"{scored({names[image.name]: image.cam_from_world().matrix() for image in posed}, true)}; {seconds:.1f} s"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--sets", nargs="+", default=list(FOLDERS))
    parser.add_argument("--seeds", type=int, default=5, help="runs with shuffled names; 0 leaves them out")
    parser.add_argument("--no-colmap", action="store_true")
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()
    for name in options.sets:
        views = read_views((folder := options.data / FOLDERS[name]) / "sparse")
        true, focal = {view.name: view.camera_from_world for view in views}, np.diag(views[0].camera.matrix)[:2].mean()
        runs = {"in order": (focal, 0, False), "with no focal length": (None, 0, False)}
        runs |= {f"shuffled, seed {seed}": (focal, seed, True) for seed in range(options.seeds)}
        for label, settings in runs.items():
            print(f"{name}, {label}: {ours(folder / 'images', true, *settings, options.device)}", flush=True)
        print(f"{name}, mean reprojection error: {refinement(folder / 'images', focal, options.device)}")
        settings = [(True, False), (False, False)] + [(True, True), (False, True)] * (folder / "masks").is_dir()
        for equalised, masked in [] if options.no_colmap else settings:
            label = "COLMAP" + ", CLAHE" * equalised + ", masks" * masked
            print(f"{name}, {label}: {colmap(folder, true, views[0].camera, equalised, masked, 0)}", flush=True)


if __name__ == "__main__":
    main()
