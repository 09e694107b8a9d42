import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from pointnet_desc.core.search import coherent, mutual_nearest, nearest
from pointnet_desc.pipeline.vote import Votes, pair_probability, vote

seeds = st.integers(0, 2**32 - 1)


@given(seeds, st.integers(1, 60), st.integers(2, 60))
def test_search_agrees_with_brute_force(seed, count, others):
    random = np.random.default_rng(seed)
    first, second = (random.normal(100, 1, (rows, 8)).astype(np.float32) for rows in (count, others))
    distances = cdist(first, second)
    np.testing.assert_array_equal(nearest(first, second, 3), distances.argsort(1)[:, :3])
    pairs, ratios = mutual_nearest(first, second)
    assert pairs.tolist() == [[i, j] for i, j in enumerate(distances.argmin(1)) if distances[:, j].argmin() == i]
    ordered = np.sort(distances[pairs[:, 0]], 1)
    np.testing.assert_allclose(ratios, ordered[:, 0] / ordered[:, 1], atol=1e-3)


def test_search_spans_its_blocks():
    rows = np.random.default_rng(0).normal(size=(3000, 16)).astype(np.float32)
    pairs, _ = mutual_nearest(rows, rows[::-1])
    np.testing.assert_array_equal(pairs, np.column_stack([np.arange(3000), np.arange(3000)[::-1]]))


def test_twins_match_once_and_fail_the_ratio_test():
    rows = np.random.default_rng(0).normal(size=(5, 8)).astype(np.float32).repeat(2, 0)
    pairs, ratios = mutual_nearest(rows, rows)
    assert len(pairs) == 5 and (ratios > 0.99).all()


@given(seeds, st.sampled_from([2, 3]))
def test_coherence_keeps_a_turned_and_zoomed_set_and_drops_strays(seed, dimensions):
    random = np.random.default_rng(seed)
    first = random.uniform(0, 100, (500, dimensions))
    second = 2 * first @ np.linalg.qr(random.normal(size=(dimensions,) * 2))[0]
    second[:100] = random.permutation(second[:100])
    kept = coherent(first, second)
    assert kept[100:].mean() > 0.97 and kept[:100].mean() < 0.15


def test_votes_worked_out_on_paper():
    codes, ids = np.array([[0.0], [1], [2], [3], [4], [9]]), np.array([5, 6, 6, 5, 7, 7])
    votes = vote(np.array([[0.1], [1.2], [8.0]]), codes, ids, 4)
    assert votes.point_ids.tolist() == [5, 6, 7]  # The first two are ties, which the nearest code settles.
    assert votes.probabilities.tolist() == [0.5, 0.5, 0.5]
    assert pair_probability(Votes(np.array([[1, 1, 1, 2]])), Votes(np.array([[1, 2, 2, 3]]))) == 3 / 16 + 2 / 16
    assert vote(np.zeros((1, 1)), codes[:1], ids[:1]).probabilities.tolist() == [1]
