"""Searching large codebooks and many codebooks: exhaustive, FAISS, a k-d tree and the shortlist.

python benchmarks/search.py DATA
"""

import argparse
import tempfile
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from objects import FOLDERS, split
from scipy.spatial import KDTree
from timing import median_ms, run_command

import pointnet_desc as pnd
from pointnet_desc.commands.codebook import save_codebook
from pointnet_desc.core.geometry import project
from pointnet_desc.core.hardware import serial_numpy
from pointnet_desc.core.index import Exhaustive, Inverted
from pointnet_desc.core.rigid import rotation_angle
from pointnet_desc.io.folders import list_images
from pointnet_desc.pipeline.match import Matcher
from pointnet_desc.tasks.codebook_images import VIEWS, build_codebook

CPU = torch.device("cpu")


class Tree:
    """The source's k-d tree, allowed answers up to `slack` farther than the nearest."""

    def __init__(self, keys, count: int, slack: float) -> None:
        self.tree, self.slack = KDTree(keys(slice(count)).numpy(), 32, balanced_tree=False), slack

    def search(self, queries: torch.Tensor, count: int) -> np.ndarray:
        return self.tree.query(queries.numpy(), count, eps=self.slack, workers=-1)[1]


def strangers(data: Path, model, count: int) -> np.ndarray:
    """Real descriptors of other scenes: the training frames, then mirrored, inverted and both."""
    parts = []
    for sign, step in ((1, 1), (1, -1), (-1, 1), (-1, -1)):
        for path in list_images(data / "thermal" / "train"):
            if sum(map(len, parts)) < count:
                parts.append(model.extract(sign * pnd.read_image(path)[:, ::step].astype(np.float32)).descriptors)
    return np.concatenate(parts)[:count]


def with_strangers(book, descriptors: np.ndarray, own: bool = True):
    """Four descriptors to a point, at random places within the object's bounds."""
    random, kept = np.random.default_rng(0), slice(None if own else 0)
    points = random.uniform(*np.quantile(book.points, [0.02, 0.98], axis=0), (len(descriptors) // 4 + 1, 3))
    return replace(
        book,
        descriptors=np.concatenate([book.descriptors[kept], descriptors]),
        point_ids=np.append(book.point_ids[kept], len(book.points[kept]) + np.arange(len(descriptors)) // 4),
        points=np.concatenate([book.points[kept], points]),
        directions=np.concatenate([book.directions[kept], random.choice(book.directions, len(descriptors))]),
    )


@serial_numpy()
def compare_indexes(book, queries: list) -> None:
    matcher = Matcher(book)
    kinds = {"exhaustive": partial(Exhaustive, device=CPU), "FAISS": Inverted}
    if len(matcher) <= 100_000:
        kinds |= {"k-d tree": partial(Tree, slack=0), "k-d tree, slack 5": partial(Tree, slack=5)}
    for label, build in kinds.items():
        start, index = time.perf_counter(), build(matcher.keys, len(matcher))
        built, seconds, correct = time.perf_counter() - start, [], []
        for features, view in queries:
            start, pairing = time.perf_counter(), matcher.match(features.descriptors, index)
            seconds.append(time.perf_counter() - start)
            seen = project(view, book.points[book.point_ids[pairing.centres]])
            correct.append(np.sum(np.linalg.norm(seen - features.points[pairing.features], axis=1) < 3))
        print(f"  {label}: built in {built:.1f} s, {1000 * np.median(seconds):.0f} ms, {np.mean(correct):.0f} correct")


def whole_frames(books: dict, queries: list, folder: Path, data: Path) -> None:
    for name, book in books.items():
        save_codebook(book, folder / f"{name}.safetensors", {})
    paths = [folder / f"{name}.safetensors" for name in books]
    library = pnd.load_library(paths)
    results = [(pnd.locate(frame, library).objects, view.camera_from_world) for frame, view in queries]
    right = sum(len(found) == 1 and rotation_angle(found[0].camera_from_object, pose) < 2 for found, pose in results)
    milliseconds = median_ms([partial(pnd.locate, frame, library) for frame, _ in queries])
    query = data / FOLDERS["gnome"] / "images" / queries[0][1].name
    seconds, memory = run_command("locate", query, "--codebook", *paths)
    print(f"  locate: {milliseconds:.0f} ms, {right} of {len(queries)} right; command {seconds:.1f} s, {memory:.2f} GB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    data, model = parser.parse_args().data, pnd.load("thermal", "cpu")
    scene, queries = split(data, "gnome", 1)
    book, others = build_codebook(scene, model, VIEWS, None, 0, CPU), strangers(data, model, 10**6)
    described = [(model.extract(frame), view) for frame, view in queries[::7]]
    with tempfile.TemporaryDirectory() as name:
        for size in (10**4, 10**5, 10**6):
            padded = with_strangers(book, others[: max(0, size - len(book.point_ids))])
            print(f"one codebook of {len(padded.point_ids)} centres", flush=True)
            compare_indexes(padded, described)
            whole_frames({"gnome": padded}, queries, Path(name), data)
        for count in (10, 100):
            parts = np.split(others[: 10**4 * (count - 1)], count - 1)
            books = {f"other-{index}": with_strangers(book, part, own=False) for index, part in enumerate(parts)}
            shelf = pnd.load_library(books | {"gnome": book}).shelves[0]
            ranks = [shelf.shortlist.rank(model.extract(frame).descriptors).argmax() + 1 for frame, _ in queries]
            print(f"{count} codebooks; the gnome's place on the shortlist: {' '.join(map(str, ranks))}", flush=True)
            whole_frames(books | {"gnome": book}, queries, Path(name), data)


if __name__ == "__main__":
    main()
