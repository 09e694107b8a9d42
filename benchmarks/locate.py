"""`locate` with default settings and no masks: accuracy, wrong objects, RANSAC's trials, and time beside SIFT.

python benchmarks/locate.py DATA [--model thermal sift] [--device cuda]
"""

import argparse
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from objects import FOLDERS, OFFSETS, rolled, split
from timing import median_ms

import pointnet_desc as pnd
from pointnet_desc.core.frames import luminance
from pointnet_desc.core.hardware import choose_device, serial_numpy
from pointnet_desc.core.rigid import rotation_angle
from pointnet_desc.io.folders import list_images
from pointnet_desc.tasks.codebook_images import VIEWS, build_codebook
from pointnet_desc.tasks.locate_image import Query, find_pose


def error(result, view) -> float:
    return rotation_angle(result.objects[0].camera_from_object, view.camera_from_world) if result.objects else np.inf


def summary(errors: list[float]) -> str:
    values = np.array(errors)
    wrong = np.sum((values > 5) & (values < np.inf))
    return f"{np.mean(values < 2):.1%} within 2 degrees, median {np.median(values):.2f}, {wrong} over 5"


@serial_numpy()
def trials(library, frame: np.ndarray, view) -> list[int]:
    """With all the matches, with those that agree on a roll, and with those that also agree on a direction."""
    shelf = library.shelves[0]
    known, query = shelf.objects[0], Query(shelf.model.extract(frame), frame.shape, view.camera)
    pairing, blind = (
        shelf.match(known, query.features.descriptors),
        replace(known, book=replace(known.book, directions=None)),
    )
    attempts = (blind, replace(pairing, rolls=0 * pairing.rolls)), (blind, pairing), (known, pairing)
    return [found.evidence.trials if (found := find_pose(*attempt, query, 0)) else np.nan for attempt in attempts]


def measure(data: Path, name: str, model, device: str):
    """Prints one object's figures, and returns its first codebook and that one's queries."""
    errors, counts, times, builds, first = {"upright": [], "rolled": [], "no camera": []}, [], [], [], None
    for offset in OFFSETS:
        (scene, queries), random, start = split(data, name, offset), np.random.default_rng(offset), time.perf_counter()
        book = build_codebook(scene, model, VIEWS, None, 0, choose_device(device))
        builds.append((time.perf_counter() - start, len(book.point_ids)))
        library, uncalibrated = (pnd.load_library(one, device) for one in (book, replace(book, camera=None)))
        queries = [(luminance(image), view) for image, view in queries]
        first = first or (book, queries)
        times.append(median_ms([partial(pnd.locate, frame, library) for frame, _ in queries]))
        for frame, view in queries:
            turned, turned_view = rolled(frame, view, random.uniform(-np.pi, np.pi))
            errors["upright"].append(error(pnd.locate(frame, library), view))
            errors["rolled"].append(error(pnd.locate(turned, library, camera=turned_view.camera), turned_view))
            errors["no camera"].append(error(pnd.locate(frame, uncalibrated), view))
            counts.append(trials(library, frame, view))
    seconds, centres = np.mean(builds, 0)
    print(f"  {name}: {len(counts)} queries, {np.mean(times):.0f} ms each; {centres:.0f} centres in {seconds:.0f} s")
    for condition, values in errors.items():
        print(f"    {condition}: {summary(values)}")
    print(
        "    mean trials: {:.0f} unpruned, {:.0f} by roll, {:.0f} by direction too".format(*np.nanmean(counts, 0)),
        flush=True,
    )
    return first


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", nargs="+", default=["thermal", "sift"])
    parser.add_argument("--objects", nargs="+", default=list(FOLDERS))
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()
    others = list_images(options.data / "thermal" / "train")
    unrelated = [others[index] for index in np.linspace(0, len(others) - 1, 196).astype(int)]
    unrelated += list_images(options.data / "thermal" / "sensor-noise")
    for model_name in options.model:
        print(model_name)
        model = pnd.load(model_name, options.device)
        firsts = {name: measure(options.data, name, model, options.device) for name in options.objects}
        library = pnd.load_library({name: book for name, (book, _) in firsts.items()}, options.device)
        named = [
            ([found.name for found in pnd.locate(frame, library).objects], name)
            for name, (_, queries) in firsts.items()
            for frame, _ in queries
        ]
        right, wrong = (
            sum(found == [name] for found, name in named),
            sum(bool({*found} - {name}) for found, name in named),
        )
        print(f"  with all the codebooks: {right} of {len(named)} name the right object alone, {wrong} a wrong one")
        start, found = time.perf_counter(), sum(bool(result.objects) for result in pnd.locate(unrelated, library))
        milliseconds = 1000 * (time.perf_counter() - start) / len(unrelated)
        print(f"  unrelated frames: an object in {found} of {len(unrelated)}, {milliseconds:.0f} ms each", flush=True)


if __name__ == "__main__":
    main()
