import functools
import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings
from scipy.spatial.transform import Rotation

import pointnet_desc as pnd
from pointnet_desc.cli import main
from pointnet_desc.core.rigid import inverse, move, rigid
from pointnet_desc.io.cloud_records import encode_ply
from pointnet_desc.io.folders import write_posed
from pointnet_desc.io.images import encode_picture
from pointnet_desc.pipeline.mining import Frame
from pointnet_desc.synthetic.rooms import generate_scans
from pointnet_desc.synthetic.textures import texture
from pointnet_desc.synthetic.yard import generate_yard
from pointnet_desc.voxels.thin import thin

settings.register_profile("seeded", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("seeded")

ROOT = Path(__file__).parents[1]


def make_frame(seed, side=256):
    """Raw counts of a generated surface."""
    return (8000 + 60 * texture(np.random.default_rng(seed), side)).astype(np.float32)


def make_cloud(seed, frames=range(6), is_object=False):
    """Some frames of one generated room, fused in the room's own coordinates."""
    sequence = _sequence(seed, is_object)
    return thin(np.concatenate([Frame(sequence, index, 0).points() for index in frames]), 0.015)[0]


@functools.cache
def _sequence(seed, is_object):
    return generate_scans(seed, 12, 160, is_object)


def small_run(name, frames, depth, device):
    """A config's network, its pairs from a little data, and its settings."""
    from pointnet_desc.commands.train import prepare
    from pointnet_desc.training.config import load_config, parse_config

    values, of_frames = load_config(name).model_dump(mode="json"), name in ("thermal", "cae")
    scans = {"scans": 6, "generated_scenes": 0, "baseline": 0, "overlaps": 2, "points": 4, "grids": {"jitter": 0.3}}
    values["pairs"] |= {"frames": 2, "crop": 96, "points": 32} if of_frames else scans
    values["network"] |= {"width": 0.125} if name == "3dmatch" else {}
    config = parse_config(values, name)
    network, made = prepare(frames if of_frames else depth, config, None, device, 0)
    return network.to(device), made.training, config.fit


def random_motion(seed):
    random = np.random.default_rng(seed)
    return rigid(Rotation.from_quat(random.normal(size=4)).as_matrix(), random.normal(size=3))


def save_ply(path, points):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(encode_ply(points))
    return path


def save_depth(folder, sequence):
    """In the 7-Scenes layout."""
    for index, (depth, pose) in enumerate(zip(sequence.depths, sequence.world_from_camera, strict=True)):
        save_png(folder / "seq-01" / f"frame-{index:06}.depth.png", 1000 * depth)
        np.savetxt(folder / "seq-01" / f"frame-{index:06}.pose.txt", pose)
    np.savetxt(folder / "camera-intrinsics.txt", sequence.matrix)
    return folder


def save_png(path, image):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(encode_picture(np.round(image).astype(np.uint16), ".png"))
    return path


@pytest.fixture(scope="session")
def thermal():
    return pnd.load("thermal", "cpu")


@pytest.fixture(scope="session")
def scan():
    return pnd.load("scan", "cpu")


@pytest.fixture(scope="session")
def room():
    """A source, a target, and `target_from_source`. The two share no frame."""
    motion = random_motion(0)
    return move(inverse(motion), make_cloud(1003, range(0, 8, 2))), make_cloud(1003, range(5, 12, 2)), motion


@pytest.fixture(scope="session")
def depth(tmp_path_factory):
    return save_depth(tmp_path_factory.mktemp("depth"), generate_scans(1004, 20))


@pytest.fixture(scope="session")
def frame():
    return make_frame(1001, 320)


@pytest.fixture(scope="session")
def yard():
    return generate_yard(1002, count=7, size=(192, 240))


@pytest.fixture(scope="session")
def posed(tmp_path_factory, yard):
    folder = tmp_path_factory.mktemp("posed")
    write_posed(folder, yard)
    return folder


@pytest.fixture(scope="session")
def frames(tmp_path_factory):
    folder = tmp_path_factory.mktemp("frames")
    for index in range(6):
        save_png(folder / f"{index}.png", make_frame(2000 + index, 160))
    return folder


@pytest.fixture(scope="session")
def data():
    """The development data that datasets/README.md describes."""
    folder = Path(os.environ.get("POINTNET_DESC_DATA", ROOT.parent / "shared" / "data"))
    if not (folder / "thermal" / "house").is_dir():
        (pytest.fail if os.environ.get("POINTNET_DESC_REQUIRE_DATA") else pytest.skip)(
            f"no development data in {folder}: set POINTNET_DESC_DATA"
        )
    return folder


@pytest.fixture
def cli(capfd):
    def run(*arguments):
        capfd.readouterr()
        code = main([str(argument) for argument in arguments])
        return (code, *capfd.readouterr())

    return run


@pytest.fixture
def refused(cli):
    """Runs a command that must exit with 2 and one line, and returns that line."""

    def run(*arguments):
        code, out, err = cli(*arguments)
        assert (code, out, len(err.splitlines())) == (2, "", 1), err
        return err

    return run
