"""`evaluate`."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from pointnet_desc.core.errors import InputError
from pointnet_desc.core.metrics import precision_recall
from pointnet_desc.evaluation.images import Result, evaluate_model, patch_pairs
from pointnet_desc.evaluation.truth import PosedTruth, Truth, WarpedTruth
from pointnet_desc.io import folders
from pointnet_desc.io.files import claim_outputs, write_csv, write_json, write_text
from pointnet_desc.models import ModelLike, load
from pointnet_desc.models.base import ImageModel
from pointnet_desc.report.examples import match_examples
from pointnet_desc.report.page import render_report
from pointnet_desc.training.split import split_frames

FILES = METRICS, REPORT = "metrics.json", "report.html"
BASELINES = ("sift", "harris", "cae")
_TABLES = ("scores", "curves", "pairs")
_CURVE_ROWS = 1000


def _named_models(models: Sequence[ModelLike], device: str) -> dict[str, ImageModel]:
    """Each distinct model under its file's stem. A run's model.safetensors that needs telling apart takes the run's."""
    named: dict[str, ImageModel] = {}
    paths = [Path(entry.model_id if isinstance(entry, ImageModel) else entry) for entry in models]
    for entry, path in zip(models, paths, strict=True):
        shares_stem = path.suffix and any(other != path and other.stem == path.stem for other in paths)
        name = f"{path.absolute().parent.name}-{path.stem}" if shares_stem else path.stem
        model = load(entry, device)
        while name in named and named[name].model_id != model.model_id:
            name += "+"
        named[name] = model
    return named


def read_truth(data: Path, masks: Path | None, seed: int) -> Truth:
    if folders.is_posed(data):
        own_masks = data / "masks" if (data / "masks").is_dir() else None
        return PosedTruth(folders.read_posed(data, masks or own_masks), confine=masks is not None)
    held_out = split_frames(folders.list_images(data)).held_out
    if not held_out:
        raise InputError(f"{data}: every frame is constant")
    names = [str(path.relative_to(data)) for path in held_out]
    return WarpedTruth(folders.ImageFiles(held_out), names, folders.mask_files(masks, names) if masks else None, seed)


def _write_tables(out: Path, name: str, result: Result, truth: Truth) -> None:
    columns = result.distance.scores.astype(float), result.distance.labels.astype(int), result.votes.scores.round(6)
    write_csv(
        out / "scores" / f"{name}.csv", ["score", "label", "vote"], zip(*(c.tolist() for c in columns), strict=True)
    )

    rows = []
    for method, scored in (("distance", result.distance), ("vote", result.votes)):
        curve = np.column_stack(precision_recall(scored.scores, scored.labels))
        kept = np.unique([*np.searchsorted(curve[:, 2], np.linspace(0, 1, _CURVE_ROWS)), len(curve) - 1])
        rows += [[method, *row] for row in curve[kept].tolist()]
    write_csv(out / "curves" / f"{name}.csv", ["method", "threshold", "precision", "recall"], rows)

    rows = [
        [truth.names[a], truth.names[b], rolled, len(outcome.correct), int(outcome.correct.sum()), outcome.error]
        for rolled, outcomes in enumerate((result.upright, result.rolled))
        for (a, b), outcome in zip(truth.pairs, outcomes, strict=True)
    ]
    write_csv(out / "pairs" / f"{name}.csv", ["first", "second", "rolled", "matches", "correct", "error"], rows)


def evaluate(
    data: str | Path,
    out: str | Path,
    model: ModelLike | Sequence[ModelLike] = "thermal",
    *,
    baselines: Sequence[str] = BASELINES,
    masks: str | Path | None = None,
    title: str | None = None,
    device: str = "auto",
    seed: int = 0,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Score one or several models, and the baselines, on the images in `data`. Returns what metrics.json holds."""
    data, out = Path(data), Path(out)
    models = _named_models([*([model] if isinstance(model, ModelLike) else model), *baselines], device)
    if not models:
        raise InputError("there is no model to evaluate")
    tables = [out / table / f"{name}.csv" for table in _TABLES for name in models]
    claim_outputs([out / METRICS, out / REPORT, *tables], overwrite)
    truth = read_truth(data, Path(masks) if masks else None, seed)
    pairs = patch_pairs(truth, seed)

    results = {}
    for name, loaded in models.items():
        logging.getLogger(__name__).info("evaluating %s", name)
        results[name] = evaluate_model(loaded, truth, pairs, seed)
    metrics = {
        "data": {
            "title": title or data.resolve().name,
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
    for name, result in results.items():
        _write_tables(out, name, result, truth)
    write_text(out / REPORT, page)
    write_json(out / METRICS, metrics)
    return metrics
