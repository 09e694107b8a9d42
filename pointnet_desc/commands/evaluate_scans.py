"""`evaluate` on scans: the keypoint test, and on a 3DMatch folder the registration test too."""

import logging
from pathlib import Path
from typing import Any

from pointnet_desc.core.errors import NoAnswer
from pointnet_desc.evaluation import keypoints, registration
from pointnet_desc.evaluation.keypoints import KeypointTest
from pointnet_desc.evaluation.registration import CONDITIONS, Attempt, TruePair
from pointnet_desc.io.depth import read_sequences
from pointnet_desc.io.threedmatch import find_scenes
from pointnet_desc.models.base import Model
from pointnet_desc.models.clouds import CloudModel
from pointnet_desc.pipeline.mining import LEAST_BASELINE
from pointnet_desc.report.examples import registration_examples
from pointnet_desc.report.page import render_scan_report
from pointnet_desc.report.tables import Findings, Table, patch_tables
from pointnet_desc.training.scan_scenes import read_training_cloud
from pointnet_desc.training.scan_split import split_clouds

_PAIR_COLUMNS = ("benchmark", "scene", "target", "source", "rotated", "voxel_size", "inlier_ratio", "error", "accepted")


def _keypoint_tests(data: Path, kind: str, pairs: list[TruePair], seed: int) -> tuple[list[KeypointTest], str]:
    """The tests, and where their truth comes from."""
    if kind == "benchmark":
        return keypoints.fragment_tests(pairs, seed), "the benchmark's true motions"
    if kind == "clouds":
        clouds = [read_training_cloud(path) for path in split_clouds(data)[1]]
        return keypoints.cloud_tests(clouds, seed), "resampled views of the held-out clouds"
    sequences = read_sequences(data)
    if tests := keypoints.depth_tests(sequences, LEAST_BASELINE, seed):
        return tests, f"posed depth frames {LEAST_BASELINE:g} m or more apart"
    return keypoints.depth_tests(sequences, 0, seed), f"posed depth frames less than {LEAST_BASELINE:g} m apart"


def _pair_row(attempt: Attempt) -> list[object]:
    pair, measured = attempt.pair, (attempt.voxel_size, attempt.inlier_ratio, attempt.error, int(attempt.accepted))
    return [pair.scene.benchmark, pair.scene.name, pair.target, pair.source, int(attempt.rotated), *measured]


def evaluate_scans(data: Path, kind: str, models: dict[str, Model], title: str, seed: int) -> Findings:
    scenes = find_scenes(data) if kind == "benchmark" else []
    pairs = [pair for scene in scenes for pair in registration.true_pairs(scene)]
    benchmarks = list(dict.fromkeys(scene.benchmark for scene in scenes))
    tests, truth = _keypoint_tests(data, kind, pairs, seed)
    if not tests:
        raise NoAnswer(f"nothing to score: no two scans in {data} show one place")

    scored, attempts, tables = {}, {}, {}
    results: dict[str, dict[str, Any]] = {}
    for name, model in models.items():
        logging.getLogger(__name__).info("evaluating %s", name)
        scored[name] = keypoints.score_keypoints(model, tests)
        results[name] = {"model_id": model.model_id, "patches": scored[name].summary()}
        tables[name] = patch_tables(scored[name])
        if pairs and isinstance(model, CloudModel):
            attempts[name] = registration.attempt_all(model, pairs, seed)
            tables[name]["pairs"] = Table(_PAIR_COLUMNS, map(_pair_row, attempts[name]))
            results[name]["registration"] = {
                benchmark: {
                    condition: registration.summarise(registration.select(attempts[name], benchmark, condition))
                    for condition in CONDITIONS
                }
                for benchmark in benchmarks
            }
    count = sum(int(test.pairs.labels.sum()) for test in tests)
    facts = {"title": title, "truth": truth, "true_patch_pairs": count, "false_patch_pairs": count, "seed": seed}
    metrics = {"data": facts | {"benchmarks": benchmarks}, "models": results}
    return Findings(metrics, render_scan_report(metrics, scored, attempts, registration_examples(attempts)), tables)
