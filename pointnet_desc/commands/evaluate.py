"""`evaluate`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pointnet_desc.commands.evaluate_images import evaluate_images
from pointnet_desc.commands.evaluate_scans import evaluate_scans
from pointnet_desc.core.errors import InputError
from pointnet_desc.io.files import claim_outputs, write_csv, write_json, write_text
from pointnet_desc.io.kinds import kind_of
from pointnet_desc.models import ModelLike, load_for
from pointnet_desc.models.base import Model
from pointnet_desc.models.clouds import CloudModel
from pointnet_desc.models.images import ImageModel

FILES = METRICS, REPORT = "metrics.json", "report.html"
BASELINES = {
    "images": ("sift", "harris", "cae"),
    "depth": ("fpfh", "spin", "thermal"),
    "clouds": ("fpfh", "spin"),
    "benchmark": ("fpfh",),
}
_TABLES = ("scores", "curves", "pairs")


def _named_models[Kind: Model](kind: type[Kind], models: Sequence[ModelLike], device: str) -> dict[str, Kind]:
    """Each distinct model under its file's stem. A run's model.safetensors that needs telling apart takes the run's."""
    named: dict[str, Kind] = {}
    paths = [Path(entry.model_id if isinstance(entry, Model) else entry) for entry in models]
    for entry, path in zip(models, paths, strict=True):
        shares_stem = path.suffix and any(other != path and other.stem == path.stem for other in paths)
        name = f"{path.absolute().parent.name}-{path.stem}" if shares_stem else path.stem
        model = load_for(kind, entry, device)
        while name in named and named[name].model_id != model.model_id:
            name += "+"
        named[name] = model
    return named


def evaluate(
    data: str | Path,
    out: str | Path,
    model: ModelLike | Sequence[ModelLike] | None = None,
    *,
    baselines: Sequence[str] | None = None,
    masks: str | Path | None = None,
    title: str | None = None,
    device: str = "auto",
    seed: int = 0,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Score one or several models, and the baselines, on the images or scans in `data`. Returns the metrics."""
    data, out = Path(data), Path(out)
    kind, title = kind_of(data), title or data.resolve().name
    model = ("thermal" if kind == "images" else "scan") if model is None else model
    entries = [
        *([model] if isinstance(model, ModelLike) else model),
        *(BASELINES[kind] if baselines is None else baselines),
    ]
    if not entries:
        raise InputError("there is no model to evaluate")
    if masks and kind != "images":
        raise InputError(f"masks apply to images, and {data} holds scans")
    suits: Any = {"images": ImageModel, "depth": Model}.get(kind, CloudModel)  # An image model can read depth frames.
    models = _named_models(suits, entries, device)
    claim_outputs(
        [out / METRICS, out / REPORT, *(out / table / f"{name}.csv" for table in _TABLES for name in models)], overwrite
    )

    if kind == "images":
        findings = evaluate_images(data, models, Path(masks) if masks else None, title, seed)
    else:
        findings = evaluate_scans(data, kind, models, title, seed)
    for name, tables in findings.tables.items():
        for folder, table in tables.items():
            write_csv(out / folder / f"{name}.csv", table.header, table.rows)
    write_text(out / REPORT, findings.page)
    write_json(out / METRICS, findings.metrics)
    return findings.metrics
