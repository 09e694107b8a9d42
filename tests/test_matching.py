"""From features to a codebook's points: keys, indexes, the ratio test, viewpoints and the shortlist."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import KDTree

import pointnet_desc as pnd
from pointnet_desc.core import steering
from pointnet_desc.core.index import Exhaustive, Inverted
from pointnet_desc.core.viewpoints import icosphere, unit
from pointnet_desc.pipeline.codebook import Codebook
from pointnet_desc.pipeline.match import Matcher, Pairing
from pointnet_desc.pipeline.viewing import consistent

CPU = torch.device("cpu")
seeds = st.integers(0, 2**32 - 1)


def random_book(model, random, count, centres=1):
    descriptors = unit(random.normal(size=(count, 1, 128)) + 0.05 * random.normal(size=(count, centres, 128)))
    ids, points = np.arange(count).repeat(centres), random.normal(size=(count, 3))
    return Codebook(descriptors.reshape(-1, 128).astype(np.float32), ids, points, np.zeros(3), model)


@given(seeds, st.floats(-3, 3))
def test_keys_ignore_a_roll_which_is_then_found(thermal, seed, angle):
    rows = torch.from_numpy(unit(np.random.default_rng(seed).normal(size=(5, 128)))).float()
    turned = steering.steer(rows, thermal.frequencies, angle)
    keys, turned_keys = (steering.invariants(values, thermal.frequencies) for values in (rows, turned))
    np.testing.assert_allclose(keys, turned_keys, atol=1e-5)
    products, rolls = steering.best_rolls(rows, turned, thermal.frequencies)
    assert products.min() > 0.95 and (rolls - angle).abs().max() < 0.1


@given(seeds, st.integers(1, 3000))
def test_exhaustive_search_holds_the_nearest_key(seed, count):
    random = np.random.default_rng(seed)
    keys, queries = (torch.from_numpy(random.normal(50, 3, (rows, 7))).float() for rows in (count, 70))
    found = Exhaustive(keys.__getitem__, count, CPU, in_bfloat16=False).search(queries, 4)
    distances = torch.cdist(queries.double(), keys.double()).numpy()
    np.testing.assert_allclose(np.take_along_axis(distances, found, 1).min(1), distances.min(1), atol=1e-3)


@pytest.mark.parametrize("build", [lambda *keys: Exhaustive(*keys, CPU), Inverted])
def test_either_index_names_the_points_at_any_roll(thermal, build):
    random = np.random.default_rng(0)
    book = random_book(thermal, random, 3000, 2)
    matcher, angles = Matcher(book), random.uniform(-3, 3, 300)
    queries = thermal.steer(book.descriptors[:600:2] + 0.01 * random.normal(size=(300, 128)), angles)
    pairing = matcher.match(queries, build(matcher.keys, len(matcher)))
    right = book.point_ids[pairing.centres] == pairing.features
    assert right.sum() > 285 and np.abs(pairing.rolls - angles[pairing.features])[right].max() < 0.1


def test_the_ratio_test_compares_different_points():
    book = random_book(pnd.load("sift"), np.random.default_rng(0), 3, 60)
    query = unit(book.descriptors[:60].mean(0, keepdims=True))
    distances, matcher = np.linalg.norm(book.descriptors - query, axis=1), Matcher(book)
    (score,) = matcher.match(query, Exhaustive(matcher.keys, len(matcher), CPU)).scores
    assert score == pytest.approx(1 - distances[:60].min() / distances[60:].min(), abs=0.01)


def test_matches_from_the_other_side_or_at_another_roll_are_discarded():
    ahead, behind, anywhere = [0, 0, -0.95], [0, 0, 0.95], [0, 0, 0]
    directions = np.array([ahead] * 4 + [behind] * 2 + [anywhere])
    pairing = Pairing(np.arange(7), np.arange(7), np.full(7, 0.3), np.array([3.1, -3.1, 3, 1, 3, 3, 3]))
    first, second = consistent(pairing, np.zeros((7, 3)), directions, 10.0)
    assert np.flatnonzero(first).tolist() == [0, 1, 2, 6] and np.flatnonzero(second).tolist() == [4, 5, 6]


def test_the_shortlist_puts_the_object_first_and_stops_early(thermal):
    random = np.random.default_rng(0)
    books = {str(index): random_book(thermal, random, 200 + 100 * index, 2) for index in range(12)}
    shelf = pnd.load_library(books).shelves[0]
    clutter = random_book(thermal, random, 1000).descriptors
    query = np.vstack([thermal.steer(books["2"].descriptors[:120:2], 2.0), clutter])
    tried = [known.name for known in shelf.worth_trying(query, lambda name: name == "2")]
    assert tried[0] == "2" and len(tried) == 5


def test_a_codebook_of_one_entry_finds_nothing(thermal, frame):
    book = random_book(thermal, np.random.default_rng(0), 1)
    assert "no pose" in pnd.locate(frame, replace(book, directions=np.zeros((1, 3)), distance=1.0)).reason


@pytest.mark.parametrize(("least", "count"), [(0, 12), (12, 12), (13, 42), (7000, 7292)])
def test_an_icosphere_is_even(least, count):
    directions = icosphere(least)
    gaps = KDTree(directions).query(directions, 2)[0][:, 1]
    assert len(directions) == count and gaps.max() < 1.6 * gaps.min()
