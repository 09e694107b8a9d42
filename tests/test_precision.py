"""Computing in fewer bits, and many frames at once, give what the plain way does."""

import copy
import pickle

import numpy as np
import pytest
import torch
from conftest import make_frame

import pointnet_desc as pnd
from pointnet_desc.core.hardware import gains_by_int8
from pointnet_desc.core.search import mutual_nearest

integers = pytest.mark.skipif(not gains_by_int8(torch.device("cpu")), reason="int8 needs an x86 CPU with AVX2")


@pytest.mark.parametrize(("precision", "least"), [("bf16", 0.999), pytest.param("int8", 0.99, marks=integers)])
def test_thermal_agrees_with_float32(precision, least, frame):
    exact, fast = (pnd.load("thermal", "cpu", name).extract(frame) for name in ("fp32", precision))
    cosines = np.sum(fast.descriptors * exact.descriptors, 1)
    np.testing.assert_array_equal(fast.points, exact.points)
    assert cosines.min() > least and 0.999 < np.median(cosines) < 1 - 1e-6


@integers
def test_scan_in_integers_agrees_with_float32(room):
    exact, fast = (pnd.load("scan", "cpu", name).extract(room[0]).descriptors for name in ("fp32", "int8"))
    assert np.sum(fast * exact, 1).min() > 0.98 and np.median(np.sum(fast * exact, 1)) > 0.998


@integers
def test_a_barely_trained_model_agrees_too(frames, frame, tmp_path):
    """Its batch normalisation has not settled, so its activations are not of the size that int8 expects."""
    path = pnd.train(frames, tmp_path, steps=2, device="cpu").model
    exact, fast = (pnd.load(path, "cpu", name).extract(frame).descriptors for name in ("fp32", "int8"))
    assert np.sum(fast * exact, 1).min() > 0.98


def test_integers_are_refused_where_they_do_not_suit():
    with pytest.raises(pnd.InputError, match="int8 needs"):
        pnd.load("cae", "cpu", "int8")


def test_a_model_can_be_pickled_and_copied(thermal, frame):
    for twin in (pickle.loads(pickle.dumps(thermal)), copy.deepcopy(thermal)):
        np.testing.assert_array_equal(twin.extract(frame).descriptors, thermal.extract(frame).descriptors)


def test_ranking_in_bfloat16_finds_the_same_sure_matches(thermal, frame):
    first, second = (thermal.extract(image).descriptors for image in (frame[:-8, :-17], frame[8:, 17:]))
    exact, fast = (
        {(*pair, round(float(ratio), 1)) for pair, ratio in zip(*found, strict=True) if ratio < 0.8}
        for found in (mutual_nearest(first, second), mutual_nearest(first, second, torch.bfloat16))
    )
    assert len(exact) > 300 and len(exact ^ fast) < 0.04 * len(exact)


@pytest.mark.parametrize("batched", [False, True])
def test_many_frames_give_what_each_does_alone(batched, monkeypatch):
    model = pnd.load("thermal", "cpu", "fp32")
    frames = [make_frame(0, 96), make_frame(1, 128), np.ones((96, 96)), make_frame(2, 96), make_frame(3, 96)]
    masks = [None, None, None, np.tri(96, k=-40), np.zeros((96, 96))]
    alone = [model.extract(*given, max_points=100) for given in zip(frames, masks, strict=True)]
    if batched:  # As on a GPU.
        monkeypatch.setattr(model, "_batches", lambda _: [[0, 3, 4], [1]])
    together = model.extract_many(frames, masks, max_points=100)
    assert [len(own) > 0 for own in together] == [True, True, False, True, False]
    for found, expected in zip(together, alone, strict=True):
        np.testing.assert_allclose(found.points, expected.points, atol=1e-3)
        np.testing.assert_allclose(found.descriptors, expected.descriptors, atol=1e-3)
    with pytest.raises(pnd.InputError, match="as many masks"):
        model.extract_many(frames, masks[:2])
