import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pointnet_desc.core import metrics
from pointnet_desc.evaluation.outcomes import Outcome, summarise

scored_pairs = st.lists(st.tuples(st.integers(-5, 5), st.booleans()), min_size=2).filter(
    lambda rows: len({label for _, label in rows}) == 2
)


def test_values_worked_out_on_paper():
    scores, labels = np.array([5, 4, 3, 2, 1]), np.array([1, 0, 1, 1, 0])
    assert metrics.average_precision(scores, labels) == pytest.approx((1 + 2 / 3 + 3 / 4) / 3)
    assert metrics.false_positives_at_recall(scores, labels) == 0.5
    assert metrics.false_positives_at_recall(scores, labels, recall=0.3) == 0
    assert metrics.error_auc(np.array([0, 5, 10, np.inf]), 10) == pytest.approx(1.5 / 4)


def test_equal_scores_give_chance_whatever_their_order():
    for labels in ([1, 0, 0, 0], [0, 0, 0, 1]):
        assert metrics.average_precision(np.zeros(4), np.array(labels)) == 0.25
        assert metrics.false_positives_at_recall(np.zeros(4), np.array(labels)) == 1


@given(scored_pairs)
def test_metrics_agree_with_their_definitions(rows):
    scores, labels = map(np.array, zip(*rows, strict=True))
    precisions = [labels[scores >= score].mean() for score in scores[labels]]
    assert metrics.average_precision(scores, labels) == pytest.approx(np.mean(precisions))
    threshold = max(score for score in scores if np.mean(scores[labels] >= score) >= 0.95)
    assert metrics.false_positives_at_recall(scores, labels) == pytest.approx(np.mean(scores[~labels] >= threshold))


def test_one_class_cannot_be_scored():
    with pytest.raises(ValueError, match="both"):
        metrics.average_precision(np.arange(3), np.ones(3))


def test_the_bootstrap_interval_is_near_the_normal_one():
    values = np.repeat([0.0, 1.0], 200)
    assert metrics.bootstrap_interval(values, np.mean) == pytest.approx((0.451, 0.549), abs=0.01)


def test_a_pair_with_no_matches_counts_against_the_model():
    good = Outcome(np.zeros((4, 2)), np.zeros((4, 2)), np.array([1, 1, 1, 0], bool), 2.0)
    empty = Outcome(np.zeros((0, 2)), np.zeros((0, 2)), np.zeros(0, bool), np.inf)
    summary = summarise([good, empty], 10, seed=0)
    assert [summary[key] for key in ("precision", "correct_matches", "auc", "failure_rate")] == [0.375, 1.5, 0.4, 0.5]
