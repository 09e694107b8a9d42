import tracemalloc

import numpy as np

from pointnet_desc.pipeline import cluster as clustering
from pointnet_desc.pipeline.cluster import Sightings, cluster, cluster_stream


def test_clustering_finds_each_points_modes():
    random = np.random.default_rng(0)
    modes = random.normal(0, 10, (50, 3, 6))
    ids = np.repeat(np.arange(50), random.integers(20, 60, 50))
    rows = modes[ids, np.arange(len(ids)) % 3] + random.normal(0, 0.01, (len(ids), 6))
    order = random.permutation(len(ids))
    found = cluster(Sightings.of(rows[order].astype(np.float32), ids[order]), 3)
    centres, centre_ids = found.descriptors, found.point_ids
    np.testing.assert_array_equal(centre_ids, np.arange(50).repeat(3))
    assert np.linalg.norm(centres.reshape(50, 3, 1, 6) - modes[:, None], axis=3).min(1).max() < 0.03


def test_few_descriptors_are_kept_and_identical_ones_merge():
    rows = np.array([[1, 2], [3, 4], *[[5, 5]] * 6], np.float32)
    found = cluster(Sightings.of(rows, np.array([7, 7, 2, 2, 2, 2, 2, 2])), 3)
    np.testing.assert_allclose(found.descriptors, [[5, 5], [1, 2], [3, 4]], 1e-6)
    assert (found.point_ids.tolist(), found.counts.tolist()) == ([2, 7, 7], [6, 1, 1])


def test_a_centre_remembers_the_directions_that_it_stands_for():
    rows, directions = np.array([[0.0], [0.1], [9]], np.float32), np.eye(3)
    found = cluster(Sightings.of(rows, np.zeros(3, int), directions), 2)
    np.testing.assert_allclose(found.directions[np.argsort(found.descriptors[:, 0])], [[0.5, 0.5, 0], [0, 0, 1]])


def test_a_point_that_varies_more_gets_more_centres_and_the_whole_is_under_half_of_k_10():
    ids = np.arange(90).repeat(30)
    rows = np.random.default_rng(0).normal(size=(len(ids), 8)) * np.array([0, 1, 3])[ids % 3, None]
    counts = np.bincount(cluster(Sightings.of(rows.astype(np.float32), ids), None).point_ids).reshape(-1, 3)
    assert (counts[:, 0] == 1).all() and (counts[:, 2] > counts[:, 1]).all() and (counts[:, 1] > 1).all()
    assert counts.sum() <= 90 * 10 / 2


def test_seven_thousand_views_a_point_stream_through_bounded_memory(monkeypatch):
    monkeypatch.setattr(clustering, "_BUFFER_BYTES", 2**20)
    random = np.random.default_rng(0)
    modes = random.normal(size=(3, 20, 64)).astype(np.float32)
    views = (modes[index % 3] + 0.05 * random.standard_normal((20, 64), np.float32) for index in range(7000))
    tracemalloc.start()
    found = cluster_stream((Sightings.of(rows, np.arange(20)) for rows in views), 3)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 7000 * modes[0].nbytes / 5
    assert set(found.counts.tolist()) == {2333, 2334}
    assert (
        np.linalg.norm(found.descriptors.reshape(20, 3, 1, 64) - modes.swapaxes(0, 1)[:, None], axis=3).min(1).max()
        < 0.02
    )
