import numpy as np
import pytest
import torch
from conftest import random_motion
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

import pointnet_desc as pnd
from pointnet_desc.core.records import Camera
from pointnet_desc.core.rigid import fit_rigid, inverse, move, rotation_angle
from pointnet_desc.core.search import nearest_both_ways
from pointnet_desc.synthetic.solids import BALL, Scene, solid
from pointnet_desc.training.config import load_config
from pointnet_desc.voxels import neighbours
from pointnet_desc.voxels.cube import Convolution
from pointnet_desc.voxels.network import Level
from pointnet_desc.voxels.networks import build_network
from pointnet_desc.voxels.planes import fit_planes
from pointnet_desc.voxels.thin import thin

seeds = st.integers(0, 2**32 - 1)


@given(seeds, st.booleans())
def test_a_rigid_fit_recovers_the_motion_and_never_mirrors(seed, flat):
    points, motion = np.random.default_rng(seed).normal(size=(9, 3)) * (1, 1, not flat), random_motion(seed)
    moved, weights = move(motion, points), np.append(np.ones(8), 0)
    moved[-1] += 100
    np.testing.assert_allclose(fit_rigid(points, moved, weights), motion, atol=1e-9)
    np.testing.assert_allclose(inverse(motion) @ motion, np.eye(4), atol=1e-12)
    assert np.linalg.det(fit_rigid(points, -points, weights)) == pytest.approx(1)
    assert rotation_angle(motion, motion @ np.diag([-1, -1, 1, 1])) == pytest.approx(180, abs=1e-4)


@given(seeds, st.sampled_from([1e-3, 1, 1e3]))
def test_thinning_and_the_voxel_size_follow_the_cloud(seed, scale):
    points, motion = np.random.default_rng(seed).exponential(size=(500, 3)) * (3, 2, 1), random_motion(seed)
    moved, (means, counts) = scale * move(motion, points), thin(points, 1)
    np.testing.assert_allclose(thin(moved, scale)[0], scale * move(motion, means), atol=1e-9 * scale)
    np.testing.assert_allclose(counts @ means, points.sum(0))
    assert pnd.choose_voxel_size(moved) == pytest.approx(scale * pnd.choose_voxel_size(points))


def test_repeated_points_do_not_shrink_the_voxel_size(room):
    sparse = room[0][::40]
    assert pnd.choose_voxel_size(sparse.repeat(6, 0)) == pytest.approx(pnd.choose_voxel_size(sparse), rel=0.3)


@given(seeds, st.floats(0.3, 3))
def test_neighbours_are_those_of_a_full_search(seed, radius):
    random, found = np.random.default_rng(seed), np.zeros((30, 200), bool)
    points, centres = (torch.from_numpy(random.normal(1000, 2, (count, 3))).float() for count in (200, 30))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(neighbours, "_CPU_PAIRS", 500)
        for group in neighbours.groups(points, centres, radius):
            owners, sources, local = group.within(radius, torch.eye(3).expand(len(group.rows), 3, 3))
            found[group.rows[owners].numpy(), sources.numpy()] = True
            np.testing.assert_allclose(torch.stack(local, 1), points[sources] - centres[group.rows[owners]], atol=1e-3)
    distances = cdist(centres, points)
    assert found[distances < radius - 1e-3].all() and not found[distances > radius + 1e-3].any()


@given(seeds)
def test_a_plane_gives_its_normal_and_a_far_lone_point_gives_some(seed):
    motion = random_motion(seed)
    points = move(motion, np.vstack([np.random.default_rng(seed).uniform(-3, 3, (80, 3)) * (1, 1, 0), [0, 0, 2e5]]))
    normals = fit_planes(*2 * [torch.from_numpy(points).float()], 4).normals.numpy()
    np.testing.assert_allclose(np.abs(normals[:-1] @ motion[:3, 2]), 1, atol=1e-4)
    assert np.linalg.norm(normals[-1]) == pytest.approx(1)


@given(seeds)
def test_matches_both_ways_are_the_union_of_the_nearest_with_mutual_ones_first(seed):
    first, second = (np.random.default_rng([seed, count]).normal(size=(count, 4)) for count in (30, 45))
    distances = cdist(first, second)
    forward, backward = set(enumerate(distances.argmin(1))), {(i, j) for j, i in enumerate(distances.argmin(0))}
    found = list(map(tuple, nearest_both_ways(first, second, 1000)))
    assert sorted(found) == sorted(forward | backward) and set(found[: len(forward & backward)]) == forward & backward


def test_rays_meet_the_nearest_solid():
    camera = Camera(np.array([[50.0, 0, 20], [0, 50, 20], [0, 0, 1]]), (41, 41))
    depth = Scene([solid((0, 0, 2), (1, 1, 1), BALL), solid((0, 0, 4), (3, 30, 1))]).depth(camera, np.eye(4))
    np.testing.assert_allclose(depth[20, [20, 33, 40]], [2, 4, np.inf], rtol=1e-5)


def test_the_tdf_is_the_published_function_of_the_distance_to_the_nearest_point():
    network, cells = build_network(load_config("3dmatch").network), np.random.default_rng(0).integers(-6, 36, (60, 3))
    points = torch.from_numpy((cells - 14.5) / 5).float()  # At the middles of cells, which are a fifth of a voxel.
    grid = network.read([Level(points, torch.ones(60))], torch.zeros(1, 3), torch.eye(3)[None])
    distances = KDTree(cells[:, ::-1]).query(np.moveaxis(np.indices((30, 30, 30)), 0, -1))[0]
    np.testing.assert_allclose(grid[0, 0], 1 - np.minimum(distances, 5) / 5, atol=1e-6)


@pytest.mark.parametrize(("name", "convolutions", "pools"), [("3dmatch", 8, 1), ("3dmatch-deep", 12, 0)])
def test_the_published_networks_have_their_layers(name, convolutions, pools):
    network = build_network(load_config(name).network)
    widths = [len(layer.weight) for layer in network.modules() if isinstance(layer, Convolution)]
    assert len(widths) == convolutions and sorted(set(widths)) == [64, 128, 256, 512]
    assert sum(isinstance(layer, torch.nn.MaxPool3d) for layer in network.modules()) == pools
    assert network(torch.zeros(1, 1, 30, 30, 30)).shape == (1, 512)


@pytest.mark.parametrize("content", ["density", "tdf"])
def test_a_point_at_a_cells_middle_fills_that_cell_alone(content):
    network = build_network(load_config("scan").network.model_copy(update={"content": content, "heights": 3}))
    level = Level(torch.tensor([[-1e-3, 2.0, 0.0]]), torch.ones(1))  # Sector 12 of 16, ring 1, the middle height.
    grid = network.read([level, level], torch.zeros(1, 3), torch.eye(3)[None]).view(16, 2, 4, 3)[:, 0]
    assert grid[12, 1, 1] == pytest.approx(1 if content == "tdf" else (4 / 6) ** 2, abs=1e-3)
    assert grid.sum() - grid[12, 1, 1] < 1e-3


@pytest.mark.parametrize("name", ["scan", "fpfh", "spin"])
def test_descriptors_do_not_change_as_a_cloud_turns_or_changes_units(name, room):
    model, cloud, turn = pnd.load(name, "cpu", "fp32"), room[0], random_motion(5)[:3, :3]
    plain, turned = model.extract(cloud, 0.05, 300), model.extract(1000 * cloud @ turn.T, 50, 300)
    assert plain.descriptors.shape == (300, model.size) and plain.points.dtype == np.float64
    gaps, rows = KDTree(turned.points).query(1000 * plain.points @ turn.T)
    assert np.mean(gaps < 0.5) > 0.98
    assert np.quantile(np.abs(turned.descriptors[rows] - plain.descriptors).max(1), 0.95) < 0.02
    np.testing.assert_allclose(model.describe(cloud, plain.points[:50], 0.05), plain.descriptors[:50], atol=0.005)


def test_extract_and_match_pair_the_same_places(scan, room):
    source, target, truth = room
    first, second = (scan.extract(cloud, pnd.choose_voxel_size(source, target)) for cloud in (source, target))
    a, b = scan.match(first, second).points(first, second)
    assert np.mean(np.linalg.norm(move(truth, a) - b, axis=1) < 0.1) > 0.3


@pytest.mark.parametrize("name", ["scan", "fpfh", "spin"])
def test_tiny_clouds_and_empty_places_give_finite_descriptors(name):
    model = pnd.load(name)
    for cloud in ([[1, 2, 3]], [[1, 2, 3]] * 5, np.arange(30).reshape(10, 3)):
        assert np.isfinite(model.extract(cloud).descriptors).all()
        assert np.isfinite(model.describe(cloud, [[900, 0, 0]], 1)).all()
    assert model.describe(cloud, np.empty((0, 3))).shape == (0, model.size)
