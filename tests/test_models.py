import json

import kornia.feature
import numpy as np
import pytest
import safetensors.torch
import torch
import torchvision
from conftest import make_frame
from scipy.spatial import KDTree

import pointnet_desc as pnd
from pointnet_desc.core.frames import inside, turn
from pointnet_desc.core.geometry import transform
from pointnet_desc.io.shipped import shipped_models
from pointnet_desc.models import save

NAMES = ["thermal", "cae", "sift", "harris"]
PEERS = {
    "xfeat": lambda: kornia.feature.XFeat().net,
    "aliked": lambda: kornia.feature.ALIKED("aliked-n16"),
    "tfeat": lambda: kornia.feature.TFeat(pretrained=False),
    "resnet18": torchvision.models.resnet18,
}


def correct_matches(model, first, second, second_from_first=None):
    a, b = model.extract(first), model.extract(second)
    starts, ends = model.match(a, b).points(a, b)
    expected = starts if second_from_first is None else transform(second_from_first, starts)
    return np.linalg.norm(expected - ends, axis=1) < 2


@pytest.mark.parametrize("name", NAMES)
def test_every_model_finds_a_shift(name, frame):
    shift = np.array([[1, 0, -17], [0, 1, -8], [0, 0, 1]])
    right = correct_matches(pnd.load(name), frame[:-8, :-17], frame[8:, 17:], shift)
    assert right.sum() > 150 and right.mean() > 0.85


@pytest.mark.parametrize("name", NAMES)
def test_masks_limits_and_empty_results(name, frame):
    model, mask = pnd.load(name), np.zeros(frame.shape, bool)
    nothing = [model.extract(np.full((60, 80), 7)), model.extract(frame, mask)]
    mask[50:200, 100:250] = True
    some = model.extract(frame, mask, max_points=40)
    assert some.descriptors.shape == (40, model.size) and inside(mask, some.points).mean() > 0.9
    for empty in nothing:
        assert (empty.points.shape, empty.descriptors.shape) == ((0, 2), (0, model.size))
        assert model.match(some, empty).indices.shape == model.match(empty, some).indices.shape == (0, 2)
    assert np.isfinite(model.extract(frame[:16, :19]).descriptors).all()


@pytest.mark.parametrize("degrees", [0, 11, 30, 90, -135, 180])
def test_thermal_matches_under_any_roll_and_reports_it(thermal, frame, degrees):
    turned, matrix = turn(frame, np.radians(degrees))
    right = correct_matches(thermal, frame, turned, matrix)
    assert right.sum() > 300 and right.mean() > 0.85
    roll = thermal.match(thermal.extract(frame), thermal.extract(turned)).roll
    assert np.cos(roll - np.radians(degrees)) > np.cos(np.radians(5))


def test_steering_stands_for_turning_the_image(thermal, frame):
    features, (turned, matrix) = thermal.extract(frame), turn(frame, 1.0)
    described = thermal.describe(turned, transform(matrix, features.points))
    assert np.median(np.sum(thermal.steer(features.descriptors, 1.0) * described, 1)) > 0.9
    assert np.median(np.sum(features.descriptors * described, 1)) < 0.3


def test_units_do_not_matter(frame):
    model = pnd.load("thermal", precision="fp32")
    features = model.extract(frame)
    for changed in (0.4 * frame + 900, (frame - 8000) * 1e-6):
        np.testing.assert_allclose(model.describe(changed, features.points), features.descriptors, atol=2e-3)
        assert np.mean(KDTree(model.extract(changed).points).query(features.points)[0] < 0.01) > 0.99


def test_dead_pixels_cost_few_matches(thermal, frame):
    noisy = frame + np.random.default_rng(0).normal(0, 3, frame.shape)
    damaged = noisy.copy()
    damaged.flat[np.random.default_rng(1).choice(frame.size, 12)] = [0, 65535, np.nan] * 4
    assert correct_matches(thermal, frame, damaged).sum() > 0.9 * correct_matches(thermal, frame, noisy).sum()


def test_the_inference_form_equals_the_trained_network(thermal):
    patches = torch.randn(16, 1, *thermal.network.offsets.shape[:2], generator=torch.Generator().manual_seed(0))
    torch.testing.assert_close(thermal.build().freeze()(patches), thermal.build().eval()(patches), atol=1e-5, rtol=0)


def test_another_models_descriptors_are_refused(thermal, frame):
    with pytest.raises(pnd.InputError, match="sift"):
        thermal.match(thermal.extract(frame), pnd.load("sift").extract(frame))


@pytest.mark.parametrize("image", [np.zeros((40, 40, 3)), np.zeros((4, 400)), np.zeros((20, 20), complex)])
def test_what_is_not_an_image_is_refused(thermal, image):
    with pytest.raises(pnd.InputError):
        thermal.extract(image)


def test_a_saved_model_gives_the_same_features(thermal, frame, tmp_path):
    save(thermal, tmp_path / "copy.safetensors", {})
    copy = pnd.load(tmp_path / "copy.safetensors", "cpu")
    assert copy.model_id == thermal.model_id
    np.testing.assert_array_equal(copy.extract(frame).descriptors, thermal.extract(frame).descriptors)


def test_bad_model_files_are_refused(thermal, tmp_path):
    path = tmp_path / "model.safetensors"
    metadata = {
        "format": "pointnet-desc/model",
        "format_version": "1",
        "encoder": json.dumps(thermal.settings),
        "notes": "{}",
    }
    for data, cause in [
        (shipped_models()["thermal"].read_bytes()[:-100], "cut or damaged"),
        (safetensors.torch.save(thermal.weights, metadata | {"format_version": "2"}), "version 2"),
        (safetensors.torch.save({"head": torch.zeros(3)}, metadata), "do not fit"),
        (safetensors.torch.save({"other": torch.zeros(3)}), "neither"),
    ]:
        path.write_bytes(data)
        with pytest.raises(pnd.InputError, match=cause):
            pnd.load(path)


def test_shipped_models_are_small_and_have_cards():
    assert list(shipped_models()) == ["cae", "scan", "thermal"]
    for path in shipped_models().values():
        assert path.stat().st_size < 4e6 and "pointnet-desc train" in path.with_suffix(".md").read_text()


@pytest.mark.parametrize("kind", PEERS)
def test_peers_are_known_by_their_weights(kind, tmp_path):
    torch.manual_seed(0)
    torch.save(PEERS[kind]().state_dict(), tmp_path / "weights.pth")
    model = pnd.load(tmp_path / "weights.pth")
    assert model.model_id.startswith(kind)
    assert model.describe(make_frame(0, 100), [[50, 50], [20.5, 70]]).shape == (2, model.size)


def test_the_descriptor_stands_in_kornias_laf_descriptor(frame):
    describer = pnd.laf_descriptor("thermal")
    assert isinstance(describer, kornia.feature.LAFDescriptor)
    turned, matrix = turn(frame, np.radians(40))
    points = np.random.default_rng(0).uniform(70, 250, (60, 2))

    def describe(image, centres, degrees):
        centres = torch.tensor(centres, dtype=torch.float32)[None]
        frames = kornia.feature.laf_from_center_scale_ori(
            centres, torch.full((1, 60, 1, 1), 48.0), torch.full((1, 60, 1), degrees)
        )
        return describer(torch.from_numpy(image)[None, None], frames)[0]

    likeness = describe(frame, points, 0.0) @ describe(turned, transform(matrix, points), -40.0).T
    assert (likeness.argmax(1) == torch.arange(60)).float().mean() > 0.95
