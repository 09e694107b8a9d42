"""`evaluate` on images."""

import logging
from pathlib import Path
from typing import Any

from pointnet_desc.core.errors import InputError
from pointnet_desc.evaluation.images import Result, evaluate_model, patch_pairs
from pointnet_desc.evaluation.truth import PosedTruth, Truth, WarpedTruth
from pointnet_desc.io import folders
from pointnet_desc.models.images import ImageModel
from pointnet_desc.report.examples import match_examples
from pointnet_desc.report.page import render_report
from pointnet_desc.report.tables import Findings, Table, patch_tables
from pointnet_desc.training.split import split_frames


def read_truth(data: Path, masks: Path | None, seed: int) -> Truth:
    if folders.is_posed(data):
        own_masks = data / "masks" if (data / "masks").is_dir() else None
        return PosedTruth(folders.read_posed(data, masks or own_masks), confine=masks is not None)
    held_out = split_frames(folders.list_images(data)).held_out
    if not held_out:
        raise InputError(f"{data}: every frame is constant")
    names = [str(path.relative_to(data)) for path in held_out]
    return WarpedTruth(folders.ImageFiles(held_out), names, folders.mask_files(masks, names) if masks else None, seed)


def _tables(result: Result, truth: Truth) -> dict[str, Table]:
    rows = [
        [truth.names[a], truth.names[b], rolled, len(outcome.correct), int(outcome.correct.sum()), outcome.error]
        for rolled, outcomes in enumerate((result.upright, result.rolled))
        for (a, b), outcome in zip(truth.pairs, outcomes, strict=True)
    ]
    pairs = Table(["first", "second", "rolled", "matches", "correct", "error"], rows)
    return patch_tables(result.distance, result.votes) | {"pairs": pairs}


def evaluate_images(data: Path, models: dict[str, ImageModel], masks: Path | None, title: str, seed: int) -> Findings:
    truth = read_truth(data, masks, seed)
    pairs = patch_pairs(truth, seed)

    results = {}
    for name, loaded in models.items():
        logging.getLogger(__name__).info("evaluating %s", name)
        results[name] = evaluate_model(loaded, truth, pairs, seed)
    metrics: dict[str, Any] = {
        "data": {
            "title": title,
            "truth": truth.source,
            "masks": "given to the models" if masks else "in scoring" if truth.scored_by_masks else "none",
            "views": len(truth.images),
            "view_pairs": len(truth.pairs),
            "points": truth.tracks.point_count,
            "true_patch_pairs": int(pairs.labels.sum()),
            "false_patch_pairs": int((~pairs.labels).sum()),
            "error": {"name": truth.error_name, "unit": truth.error_unit, "limit": truth.error_limit},
            "seed": seed,
        },
        "models": {name: result.metrics for name, result in results.items()},
    }
    page = render_report(metrics, results, match_examples(truth, results, seed))
    return Findings(metrics, page, {name: _tables(result, truth) for name, result in results.items()})
