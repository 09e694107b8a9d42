import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

import pointnet_desc as pnd
from pointnet_desc.cli import main
from pointnet_desc.io.folders import write_posed
from pointnet_desc.io.images import encode_picture
from pointnet_desc.synthetic.textures import texture
from pointnet_desc.synthetic.yard import generate_yard

settings.register_profile("seeded", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("seeded")

ROOT = Path(__file__).parents[1]


def make_frame(seed, side=256):
    """Raw counts of a generated surface."""
    return (8000 + 60 * texture(np.random.default_rng(seed), side)).astype(np.float32)


def save_png(path, image):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(encode_picture(np.round(image).astype(np.uint16), ".png"))
    return path


@pytest.fixture(scope="session")
def thermal():
    return pnd.load("thermal", "cpu")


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
