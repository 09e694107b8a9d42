"""`reconstruct` on generated scenes with exact poses: dense clouds, scenes that mislead, and ten times the frames.

python benchmarks/reconstruct_scenes.py [--only dense hard scale] [--seeds 3]
"""

import argparse
import re
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
from reconstruct import scored

import pointnet_desc as pnd
from pointnet_desc.core.hardware import serial_numpy
from pointnet_desc.core.records import PosedImages
from pointnet_desc.evaluation.clouds import aligned, score_cloud
from pointnet_desc.io.folders import write_posed
from pointnet_desc.io.survey import read_survey
from pointnet_desc.io.workspace import Workspace
from pointnet_desc.synthetic.panels import render_panels
from pointnet_desc.synthetic.surveys import generate_facade, generate_flight, generate_turntable
from pointnet_desc.synthetic.yard import generate_yard, yard_panels
from pointnet_desc.tasks.frame_matches import Frames, frame_features, frame_matches

HARD = {
    "identical windows, wall at 0.3": partial(generate_facade, count=16),
    "identical windows, wall at 0.1": partial(generate_facade, count=16, wall=0.1),
    "nadir flight": partial(generate_flight, strips=3, length=6),
    "crop rows at 2": partial(generate_flight, strips=3, length=6, rows=2),
    "long lens, all around": partial(generate_turntable, count=24),
    "long lens, halves alike": partial(generate_turntable, count=24, alike=True),
    "long lens, 40 degrees": partial(generate_turntable, count=5, sweep=50),
    "very long lens, 40 degrees": partial(generate_turntable, count=5, sweep=50, focal=60),
    "barrel distortion": partial(generate_facade, count=16, wall=1, radial=-0.35),
}


@contextmanager
def on_disk(scene: PosedImages) -> Iterator[tuple[Path, float]]:
    with tempfile.TemporaryDirectory() as scratch:
        write_posed(Path(scratch), scene)
        yield Path(scratch, "images"), scene.views[0].camera.matrix[0, 0]


def attempt(scene: PosedImages, give_focal: bool, seed: int) -> str:
    with on_disk(scene) as (images, focal):
        try:
            result = pnd.reconstruct(images, images.parent / "out", focal=focal if give_focal else None, seed=seed)
        except pnd.NoAnswer as reason:
            return f"no answer: {str(reason)[:70]}"
    poses = ({view.name: view.camera_from_world for view in views} for views in (result.views, scene.views))
    true = {view.name: view for view in scene.views}
    centres = np.array([np.linalg.inv(view.camera_from_world)[:3, 3] for view in result.views])
    wanted = np.array([np.linalg.inv(true[view.name].camera_from_world)[:3, 3] for view in result.views])
    gaps = np.linalg.norm(aligned(centres, result.views, [true[view.name] for view in result.views]) - wanted, axis=1)
    found = result.summary["cameras"][0]["focal"] / focal
    return f"{scored(*poses)}, {gaps.max() / np.ptp(wanted, axis=0).max():.1%} of the path; focal x{found:.2f}"


def dense(seeds: int) -> None:
    for seed in range(100, 100 + seeds):
        scene, panels = generate_yard(seed), yard_panels(np.random.default_rng(seed))
        with on_disk(scene) as (images, focal):
            result = pnd.reconstruct(images, images.parent / "out", focal=focal, dense=True)
        points = aligned(result.dense.points, result.views, scene.views)
        print(
            "yard:",
            score_cloud(points, scene.views, [render_panels(view, panels)[1] for view in scene.views]),
            flush=True,
        )


def hard(seeds: int) -> None:
    for name, generate in HARD.items():
        for seed in range(seeds):
            print(f"{name}: {attempt(scene := generate(seed), True, seed)}", flush=True)
        print(f"{name}, with no focal length: {attempt(scene, False, 0)}", flush=True)


def scale(_: int) -> None:
    model = pnd.load("thermal")
    for strips, length in ((4, 8), (16, 20)):
        scene = generate_flight(0, strips, length, size=(512, 640))
        with on_disk(scene) as (images, focal), serial_numpy():
            features = frame_features(Frames(read_survey(images, None, focal, None)), model, Workspace())
            start, matched = time.perf_counter(), frame_matches(features, model, 0, Workspace())
            print(f"{len(features)} frames: {len(matched)} pairs matched in {time.perf_counter() - start:.1f} s")
        start, outcome = time.perf_counter(), attempt(scene, True, 0)
        peak = int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024e-9
        print(f"  the whole run: {outcome}; {time.perf_counter() - start:.0f} s, {peak:.2f} GB", flush=True)


def main() -> None:
    parts = {part.__name__: part for part in (dense, hard, scale)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    for name in options.only:
        parts[name](options.seeds)


if __name__ == "__main__":
    main()
