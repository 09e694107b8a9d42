"""Files of format version 1, which every later release must open. Never write them again."""

import numpy as np
import pytest
from conftest import ROOT

import pointnet_desc as pnd
from pointnet_desc.core.rigid import rotation_angle

FOLDER = ROOT / "tests" / "format-1"


@pytest.fixture(scope="module")
def expected():
    return dict(np.load(FOLDER / "expected.npz"))


def test_the_model_gives_the_same_descriptors(expected):
    model = pnd.load(FOLDER / "model.safetensors", "cpu", "fp32")
    np.testing.assert_allclose(
        model.describe(expected["frame"], expected["pixels"]), expected["descriptors"], atol=1e-4
    )


def test_the_codebook_opens_whole_and_gives_the_same_pose(expected):
    book = pnd.load_codebook(FOLDER / "codebook.safetensors", "cpu")
    assert book.model.model_id == pnd.load(FOLDER / "model.safetensors").model_id == expected["model_id"]
    assert [len(book.points), len(book.descriptors), len(book.directions)] == expected["sizes"].tolist()
    assert book.camera.size == expected["frame"].shape
    found = pnd.locate(expected["frame"], book).objects[0].camera_from_object
    assert rotation_angle(found, expected["pose"]) < 0.3
    np.testing.assert_allclose(found[:3, 3], expected["pose"][:3, 3], atol=0.05)


def test_a_codebook_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr("pointnet_desc.io.tensors.MOST_ROWS", 100)
    with pytest.raises(pnd.InputError, match="the limit is 100"):
        pnd.load_codebook(FOLDER / "codebook.safetensors")
