"""Liu's experiment: recognition rate and mean correct matches, plain against enriched, for each number of centres.

python benchmarks/recognition.py DATA [--model sift thermal]
"""

import argparse
from collections import defaultdict
from dataclasses import replace
from itertools import product
from pathlib import Path

import cv2
import numpy as np
import torch
from objects import OFFSETS, split

import pointnet_desc as pnd
from pointnet_desc.core.frames import in_unit_range, luminance
from pointnet_desc.core.geometry import project
from pointnet_desc.core.hardware import serial_numpy
from pointnet_desc.core.index import Exhaustive
from pointnet_desc.core.records import Camera, View
from pointnet_desc.core.rigid import rigid, rotation_angle
from pointnet_desc.pipeline.cluster import Sightings, cluster
from pointnet_desc.pipeline.library import Known
from pointnet_desc.pipeline.match import Matcher
from pointnet_desc.tasks.codebook_images import VIEWS, triangulate_scene
from pointnet_desc.tasks.locate_image import Query, find_pose

CENTRES = {"1": 1, "3": 3, "5": 5, "10": 10, "20": 20, "adaptive": None, "all": 10**9}
OBJECTS = ("temple", "gnome")


def degrade(image: np.ndarray, view: View, random: np.random.Generator) -> tuple[np.ndarray, View]:
    """Another direction, roll, focal length, lightness and blur."""
    size, matrix, zoom = view.camera.size, view.camera.matrix.copy(), 2 ** random.uniform(-1.4, 0.5)
    pan = random.uniform(-0.1, 0.1, 2) * size[0] / matrix[0, 0]
    rotation = cv2.Rodrigues(np.array([0, 0, random.uniform(-np.pi, np.pi)]))[0] @ cv2.Rodrigues(np.append(pan, 0))[0]
    matrix[:2, :2] *= zoom
    smooth = cv2.GaussianBlur(in_unit_range(luminance(image)).clip(0), (0, 0), 0.5 * np.sqrt(max(zoom**-2 - 1, 0.01)))
    homography = matrix @ rotation @ np.linalg.inv(view.camera.matrix)
    frame = cv2.warpPerspective(smooth, homography, size[::-1], borderMode=cv2.BORDER_REPLICATE)
    frame = np.minimum(1.5 ** random.uniform(-1, 1) * frame ** (1.8 ** random.uniform(-1, 1)), 1.1)
    frame = cv2.GaussianBlur(frame, (0, 0), random.uniform(0.1, 2.5)) + random.normal(0, random.uniform(0, 0.004), size)
    pose = rigid(rotation, np.zeros(3)) @ view.camera_from_world
    return frame, replace(view, camera=Camera(matrix, size), camera_from_world=pose)


def score(known: Known, queries: list[tuple[Query, View]], device: torch.device) -> list[tuple[bool, int, int]]:
    """For each query: whether it is recognised, its correct matches, and the codebook's size."""
    book, index, rows = known.book, Exhaustive(known.matcher.keys, len(known.matcher), device), []
    for query, view in queries:
        pairing = known.matcher.match(query.features.descriptors, index)
        seen = project(view, book.points[book.point_ids[pairing.centres]])
        correct = np.sum(np.linalg.norm(seen - query.features.points[pairing.features], axis=1) < 3)
        found = find_pose(known, pairing, query, 0)
        right = found is not None and rotation_angle(found.camera_from_object, view.camera_from_world) < 5
        rows.append((right, correct, len(book.point_ids)))
    return rows


@serial_numpy()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", nargs="+", default=["sift", "thermal"])
    parser.add_argument("--objects", nargs="+", default=OBJECTS)
    parser.add_argument("--repeats", type=int, default=2, help="degraded copies of each query")
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()
    print(f"| Object | Model | Codebook | {' | '.join(CENTRES)} |\n{'|---' * (3 + len(CENTRES))}|")
    for name, model_name in product(options.objects, options.model):
        model, results = pnd.load(model_name, options.device), defaultdict(list)
        for offset in OFFSETS:
            (scene, held_out), random = split(options.data, name, offset), np.random.default_rng(offset)
            degraded = (degrade(*query, random) for query in held_out * options.repeats)
            queries = [(Query(model.extract(frame), frame.shape, view.camera), view) for frame, view in degraded]
            triangulated = triangulate_scene(scene, model)
            for kind, views in (("plain", 0), ("enriched", VIEWS)):
                seen = Sightings.joined(list(triangulated.sightings(views, 0)))
                for label, centres in CENTRES.items():
                    book = triangulated.codebook(cluster(seen, centres))
                    results[kind, label] += score(
                        Known(name, book, Matcher(book)), queries, torch.device(options.device)
                    )
        for kind in ("plain", "enriched"):
            rates, matches, sizes = np.array([np.mean(results[kind, label], 0) for label in CENTRES]).T
            cells = (f"{100 * r:.1f}, {m:.0f}, {s / 1000:.1f}k" for r, m, s in zip(rates, matches, sizes, strict=True))
            print(f"| {name} | `{model_name}` | {kind} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
