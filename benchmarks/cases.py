"""What speed.py times: each feature with its input, its command and its peers."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from timing import Job

import pointnet_desc as pnd
from pointnet_desc.core.frames import to_bytes, turn
from pointnet_desc.core.hardware import gains_by_bfloat16
from pointnet_desc.evaluation.registration import true_pairs
from pointnet_desc.io.cloud_records import encode_ply
from pointnet_desc.io.folders import list_images, write_posed
from pointnet_desc.io.threedmatch import find_scenes
from pointnet_desc.synthetic.surveys import generate_flight


@dataclass(frozen=True)
class Case:
    given: str
    ours: Job
    peers: Callable[[], dict[str, Job]] = dict
    """Called after our memory is taken, so that their imports are not in it."""
    command: tuple[object, ...] = ()
    count: int = 1
    """How many times a job does what is reported."""


@dataclass(frozen=True)
class Given:
    data: Path
    scratch: Path
    scale: int
    device: str

    @property
    def on_cpu(self) -> bool:
        return self.device == "cpu"

    def model(self, name: str, precision: str = "auto") -> Any:
        published = self.data / "peers" / f"{name}.safetensors"
        return pnd.load(published if published.exists() else name, self.device, precision)

    def in_floats(self, name: str) -> dict[str, Any]:
        """The same model as more peers, in the precisions that are not its default."""
        others = ["bf16"] * gains_by_bfloat16(torch.device(self.device)) + ["fp32"]
        return {f"ours in {other}": self.model(name, other) for other in others if other != self.model(name).precision}

    def call(self, name: str, *arguments: Path, **options: object) -> tuple[Job, tuple[object, ...]]:
        """A function of the package, and the same as a command."""
        options |= {"device": self.device} if name != "export" else {}
        flags = [part for option, value in options.items() for part in (f"--{option}", value)]
        return partial(getattr(pnd, name), *arguments, overwrite=True, **options), (
            name,
            *arguments,
            *flags,
            "--overwrite",
        )

    def frames(self, count: int) -> list[np.ndarray]:
        """Of the house. At ten times the pixels, each is a mosaic of 16."""
        frames = np.array([pnd.read_image(path) for path in list_images(self.data / "thermal" / "house")])
        picks = np.arange(count)[:, None, None] + 2 * np.arange(16).reshape(4, 4)
        if self.scale == 1:
            return list(frames[:count])
        return [np.block([list(frames[row]) for row in rows])[:1600, :2048] for rows in picks]

    def flight(self) -> tuple[Path, Any]:
        """A generated survey of 8 or 80 frames, as a posed folder and as a scene."""
        scene = generate_flight(7, *{1: (2, 4), 10: (8, 10)}[self.scale], size=(512, 640))
        write_posed(self.scratch / "flight", scene)
        return self.scratch / "flight", scene

    def denser(self, cloud: np.ndarray, spread: float) -> np.ndarray:
        return cloud if self.scale == 1 else np.random.default_rng(0).normal(cloud.repeat(self.scale, 0), spread)

    def saved(self, name: str, cloud: np.ndarray) -> Path:
        (path := self.scratch / f"{name}.ply").write_bytes(encode_ply(cloud))
        return path


def each(function: Callable[..., object], *columns: Any) -> Job:
    return lambda: [function(*row) for row in zip(*columns, strict=True)]


def size_of(frame: np.ndarray) -> str:
    return f"{frame.shape[1]}x{frame.shape[0]}"


def extract(given: Given) -> Case:
    frames = given.frames(10 if given.scale == 1 else 2)

    def peers() -> dict[str, Job]:
        sift, stretched = cv2.SIFT.create(2048, contrastThreshold=0.002), list(map(to_bytes, frames))
        models = {"XFeat": given.model("xfeat")} | given.in_floats("thermal")
        jobs = {name: each(model.extract, frames) for name, model in models.items()}
        return {"OpenCV's SIFT": each(partial(sift.detectAndCompute, mask=None), stretched)} | jobs

    return Case(size_of(frames[0]), each(given.model("thermal").extract, frames), peers, count=len(frames))


def extract_many(given: Given) -> Case:
    frames = Given(given.data, given.scratch, 1, given.device).frames(8 if given.on_cpu else 32) * given.scale
    ours = partial(given.model("thermal").extract_many, frames)

    def peers() -> dict[str, Job]:
        xfeat, ready = given.model("xfeat"), torch.from_numpy(np.array([to_bytes(frame, True) for frame in frames]))

        def bare() -> object:
            batches = (batch.to(given.device)[:, None] / 255 for batch in ready.split(32))
            found = (own for batch in batches for own in xfeat.network.detectAndCompute(batch, 2048))
            return [(own["keypoints"].cpu(), own["descriptors"].cpu()) for own in found]

        # On a GPU, most of XFeat's time would be that of stretching the raw frames on the host.
        stretched = {} if given.on_cpu else {"XFeat, given 8-bit frames": torch.inference_mode()(bare)}
        return {"XFeat": partial(xfeat.extract_many, frames)} | stretched

    return Case(f"{len(frames)} frames", ours, peers)


def match_features(given: Given) -> Case:
    model, (*firsts, last) = given.model("thermal"), given.frames(11 if given.scale == 1 else 2)
    angles = np.random.default_rng(0).uniform(-np.pi, np.pi, len(firsts))
    seconds = [turn(frame, angle)[0] for frame, angle in zip([*firsts[1:], last], angles, strict=True)]
    count = 2048 * given.scale
    a, b = (model.extract_many(frames, max_points=count) for frames in (firsts, seconds))
    search, rows = cv2.BFMatcher(crossCheck=True), ([own.descriptors for own in side] for side in (a, b))
    peers = {"one extraction": each(partial(model.extract, max_points=count), firsts)}
    peers["OpenCV's matcher, at one roll"] = each(search.match, *rows)
    return Case(f"{len(a[0]):,} features, any roll", each(model.match, a, b), lambda: peers, count=len(a))


def match(given: Given) -> Case:
    frames, paths = given.frames(2), [given.scratch / name for name in ("a.tiff", "b.tiff")]
    for path, frame in zip(paths, frames, strict=True):
        cv2.imwrite(str(path), frame.astype(np.uint16))
    job, command = given.call("match", *paths)

    def peers() -> dict[str, Job]:
        return {f"with `{name}`": partial(job, model=given.model(name)) for name in ("sift", "xfeat")}

    return Case(f"Two files of {size_of(frames[0])}", partial(job, model=given.model("thermal")), peers, command)


def register(given: Given) -> Case:
    scenes = [scene for scene in find_scenes(given.data / "3dmatch") if scene.benchmark == "3DMatch"]
    pairs = [pair.clouds() for scene in scenes for pair in true_pairs(scene)][::40]
    sources, targets = ([given.denser(cloud, 0.003) for cloud in side] for side in zip(*pairs, strict=True))

    def by(model: Any) -> Job:
        return each(partial(pnd.register, model=model), sources, targets)

    def peers() -> dict[str, Job]:
        jobs = {name: by(model) for name, model in given.in_floats("scan").items()}
        if given.on_cpu:
            from scan_peers import PEERS

            jobs |= {name: each(partial(peer, size=0.05), sources, targets) for name, peer in PEERS.items()}
        return jobs

    files = given.saved("source", sources[0]), given.saved("target", targets[0])
    size = f"3DMatch, {np.median(list(map(len, sources))):,.0f} points"
    return Case(size, by(given.model("scan")), peers, given.call("register", *files)[1], len(pairs))


def train(given: Given) -> Case:
    for copy in range(given.scale):
        shutil.copytree(given.data / "thermal" / "train", given.scratch / "frames" / str(copy))
    job, command = given.call("train", given.scratch / "frames", out=given.scratch / "run", steps=50)
    return Case(f"{len(list_images(given.scratch / 'frames')):,} frames, 50 steps", job, command=command)


def train_on_scans(given: Given) -> Case:
    config, scans = given.scratch / "scan.yaml", 30 * given.scale
    config.write_text(f"{{base: scan, pairs: {{scans: {scans}, generated_scenes: {given.scale}}}}}")
    office = given.data / "rgbd" / "train" / "office"
    job, command = given.call("train", office, out=given.scratch / "run", config=config, steps=20)
    return Case(f"{scans} scans, 20 steps", job, command=command)


def codebook(given: Given) -> Case:
    folder, scene = given.flight()
    job, command = given.call("codebook", folder, out=given.scratch / "book", views=2)
    size = f"{len(scene.views)} posed frames, 2 views of each"
    return Case(size, job, lambda: {"with `sift`": partial(job, model="sift")}, command)


def locate(given: Given) -> Case:
    folder, _ = Given(given.data, given.scratch, 1, given.device).flight()
    for name in ("thermal", "sift"):
        pnd.codebook(folder, given.scratch / name, name, views=2, device=given.device)
    queries = sorted((folder / "images").iterdir()) * given.scale
    ours, theirs = (
        partial(pnd.locate, queries, given.scratch / name, device=given.device) for name in ("thermal", "sift")
    )
    command = given.call("locate", *queries, codebook=given.scratch / "thermal")[1]
    return Case(f"{len(queries)} frames", ours, lambda: {"with `sift`": theirs}, command)


def locate_in_cloud(given: Given) -> Case:
    folder, book = given.data / "files" / "clouds", given.scratch / "milk"
    pnd.codebook(folder / "milk.pcd", book, device=given.device)
    scene = given.denser(pnd.read_cloud(folder / "milk_cartoon_all_small_clorox.pcd"), 0.0005)
    job, command = given.call("locate", given.saved("scene", scene), codebook=book)
    return Case(f"{len(scene):,} points", job, command=command)


def reconstruct(given: Given) -> Case | None:
    if not given.on_cpu:
        return None
    from reconstruct import colmap

    folder, scene = given.flight()
    true, camera = {view.name: view.camera_from_world for view in scene.views}, scene.views[0].camera
    job, command = given.call("reconstruct", folder / "images", out=given.scratch / "out", focal=camera.matrix[0, 0])
    theirs = partial(colmap, folder, true, camera, equalised=False, masked=False, seed=0)
    return Case(f"{len(true)} frames", job, lambda: {"COLMAP": theirs}, command)


def evaluate(given: Given) -> Case:
    folder, scene = given.flight()
    pairs = [f"{a.name} {b.name}\n" for a, b in zip(scene.views, scene.views[1:], strict=False)]
    (folder / "pairs.txt").write_text("".join(pairs))
    job, command = given.call("evaluate", folder, out=given.scratch / "report")
    size = f"{len(scene.views)} posed frames, {len(pairs)} pairs"
    return Case(size, partial(job, baselines=[]), command=(*command, "--baselines"))


def export(given: Given) -> Case | None:
    job, command = given.call("export", "thermal", onnx=given.scratch / "thermal.onnx")
    return Case("`thermal`", job, command=command) if given.scale == 1 and given.on_cpu else None


def demo(given: Given) -> Case | None:
    job, command = given.call("demo", out=given.scratch / "demo")
    return Case("Its own", job, command=command) if given.scale == 1 else None


CASES: dict[str, Callable[[Given], Case | None]] = {
    case.__name__: case
    for case in (
        *(extract, extract_many, match_features, match, register),
        *(train, train_on_scans, codebook, locate, locate_in_cloud, reconstruct, evaluate, export, demo),
    )
}
