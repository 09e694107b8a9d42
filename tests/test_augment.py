import numpy as np
import pytest
import torch
from conftest import make_frame

from pointnet_desc.core.chance import Chance
from pointnet_desc.core.geometry import transform
from pointnet_desc.evaluation.warps import warped_views
from pointnet_desc.patches import augment
from pointnet_desc.patches.detect import blobs, grid
from pointnet_desc.patches.filters import halve
from pointnet_desc.patches.prepare import level
from pointnet_desc.patches.sample import sample
from pointnet_desc.patches.sensor import SensorSettings, add_sensor_noise
from pointnet_desc.patches.weather import WeatherSettings, weathered


def blob(x, y, size=(96, 128)):
    rows, columns = np.indices(size)
    return torch.tensor(np.exp(-((columns - x) ** 2 + (rows - y) ** 2) / 6), dtype=torch.float32)[None, None]


def test_sampling_keeps_the_pixel_convention_on_every_octave():
    rows, columns = np.indices((75, 101), np.float32)
    ramp, position = torch.from_numpy(columns + 100 * rows)[None, None], torch.tensor([40.25, 33.5]).view(1, 1, 1, 1, 2)
    for octave in range(4):
        assert sample(ramp, position, octave).item() == pytest.approx(40.25 + 3350, abs=0.01)
        ramp = halve(ramp)


def test_blobs_are_sub_pixel():
    points, _ = blobs(blob(60.3, 40.8), 1)
    np.testing.assert_allclose(points[0, 0], [60.3, 40.8], atol=0.05)


def test_the_grid_is_uniform_and_within_its_budget():
    points, _ = grid(torch.zeros(1, 1, 512, 640), 2048)
    assert 1800 < points.shape[1] <= 2048
    assert points[0, :, 0].unique().diff().unique().tolist() == [13]


def test_a_synthetic_view_follows_its_homography():
    for view in warped_views(blob(50, 40)[0, 0].numpy(), 4, seed=3):
        weights = np.clip(view.image - (view.image.max() + np.median(view.image)) / 2, 0, None) * view.mask
        centroid = (np.indices(weights.shape)[::-1] * weights).sum((1, 2)) / weights.sum()
        np.testing.assert_allclose(centroid, transform(view.view_from_frame, np.array([[50.0, 40]]))[0], atol=0.6)


def test_only_the_fixed_pattern_is_shared_and_only_by_one_sensor():
    views = torch.from_numpy(make_frame(0, 96) - 8000).expand(4, 1, -1, -1)
    silent = dict.fromkeys(SensorSettings.model_fields, 0)
    for fault in silent:
        added = add_sensor_noise(views, 2, SensorSettings(**silent | {fault: 1}), Chance(0)) - views
        assert added.abs().amax((1, 2, 3)).min() > 0
        assert torch.equal(added[0], added[1]) == (fault == "fixed_pattern")
        assert not torch.equal(added[0], added[2])


def test_views_are_differentiable_in_the_frame_and_the_warp():
    frames, settings, chance = level(torch.from_numpy(make_frame(0, 64))[None, None]), augment.ViewSettings(), Chance(0)
    homographies = augment.random_homographies((64, 64), (48, 48), torch.zeros(2), settings, chance)
    inputs = frames.requires_grad_(), homographies.requires_grad_()
    views = augment.photograph(augment.warp_views(*inputs, (48, 48)), 1, settings, chance)
    for gradient in torch.autograd.grad(views.square().sum(), inputs):
        assert gradient.isfinite().all() and gradient.abs().sum() > 0


def test_weather_changes_its_share_of_the_views_and_leaves_the_scene():
    views = level(torch.from_numpy(np.array([make_frame(seed, 64) for seed in range(100)]))[:, None])
    changed = weathered(views, WeatherSettings(share=0.3), Chance(0))
    touched = (changed != views).flatten(1).any(1)
    likeness = [np.corrcoef(a.flatten(), b.flatten())[0, 1] for a, b in zip(views, changed, strict=True)]
    assert 18 < touched.sum() < 42 and 0.6 < np.median(np.array(likeness)[touched]) < 0.99
