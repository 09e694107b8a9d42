"""What the command line prints of each command's result."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

Options = dict[str, Any]


def _share(value: float | None, width: int) -> str:
    return f"{'-':>{width}}" if value is None else f"{value:{width}.1%}"


def _evaluation(metrics: dict[str, Any], options: Options) -> Iterator[str]:
    data, width = metrics["data"], max(5, *map(len, metrics["models"]))
    of_images = "view_pairs" in data
    counted = f"{data['view_pairs']} pairs of views" if of_images else f"{data['true_patch_pairs']} matches"
    yield f"{data['title']}: {counted}, judged by {data['truth']}"
    yield f"{'model':{width}}  patch AP    FPR95" + "   vote AP     AUC   failed   failed rolled" * of_images
    for name, model in metrics["models"].items():
        line = f"{name:{width}}  {model['patches']['average_precision']:8.2%} {model['patches']['fpr95']:8.2%}"
        if of_images:
            line += f" {model['votes']['average_precision']:9.2%} {model['upright']['auc']:7.1%}"
            line += f" {model['upright']['failure_rate']:8.1%} {model['rolled']['failure_rate']:15.1%}"
        yield line
    for benchmark in data.get("benchmarks", []):
        yield f"\n{benchmark}\n{'model':{width}}  recall  rotated  precision  right accepted"
        for name, model in metrics["models"].items():
            plain, rotated = model["registration"][benchmark].values()
            verdicts = _share(plain["precision"], 11) + _share(plain["right_accepted"], 16)
            yield f"{name:{width}} {plain['recall']:7.1%} {rotated['recall']:8.1%}{verdicts}"
    yield f"report: {Path(options['out']) / 'report.html'}"


def _training(result: Any, _: Options) -> Iterator[str]:
    yield f"pairs of patches from held-out data, after {result.scores['steps']} steps:"
    for name in ("before", "after", "sift" if "sift" in result.scores else "fpfh"):
        yield "  {:6}  AP {average_precision:7.2%}  FPR95 {fpr95:7.2%}".format(name, **result.scores[name])
    yield f"model: {result.model}"


def _codebook(book: Any, options: Options) -> Iterator[str]:
    size = f", voxel size {book.voxel_size:g}" if book.voxel_size else ""
    yield f"{options['out']}: {len(book.points)} points, {len(book.descriptors)} descriptors{size}"


def _export(difference: float, options: Options) -> Iterator[str]:
    yield f"{options['onnx']}: checked against the model; the largest difference is {difference:.1e}"


def _located(result: Any, _: Options) -> Iterator[str]:
    if not result.objects:
        yield f"{result.query}: {'skipped' if result.unusable else 'no object found'}; {result.reason}"
    for found in result.objects:
        spread = getattr(found.evidence, "focal_uncertainty", None)
        focal = "" if spread is None else f", focal length estimated at {found.evidence.focal:.0f} px +-{spread:.0%}"
        yield f"{result.query}: {found.name}, {len(found.query_points)} inliers{focal}; camera_from_object:"
        yield from (" ".join(f"{value:19.12g}" for value in row) for row in found.camera_from_object)


def _match(result: Any, _: Options) -> Iterator[str]:
    negative = ", with one image a negative of the other" * result.inverted
    yield f"{len(result.points0)} of {result.candidates} matches verified{negative}; {result.geometry} matrix:"
    yield from (" ".join(f"{value:15.8g}" for value in row) for row in result.matrix)


def _registration(result: Any, _: Options) -> Iterator[str]:
    evidence = result.evidence
    yield (
        f"registered at a voxel size of {result.voxel_size:g}: {evidence.inliers} of {evidence.matches} matches agree,"
        f" {evidence.overlap:.0%} of the smaller cloud meets the other, and {evidence.fit:.0%} of that lies on it"
    )
    yield f"target_from_source:\n{result.as_text().rstrip()}"


def _reconstruction(result: Any, options: Options) -> Iterator[str]:
    summary, sources = result.summary, {"exif": "from EXIF, unchecked", "data": "self-calibrated"}
    sources["guess"] = "a guess: the frames cannot fix it, nor so the cameras' distance; give --focal"
    yield "{posed} of {frames} frames posed; {points} points, {reprojection_error:.2f} px mean error".format(**summary)
    for camera in summary["cameras"]:
        source = sources.get(camera["source"], "given")
        yield "camera {}x{}: focal length {:.1f} px, {}".format(*camera["size"], camera["focal"], source)
    if gps := summary["gps"]:
        guess = "; they lie on a line, so the tilt about it is a guess" * gps["on_a_line"]
        yield f"in metres, {gps['residual']:.2f} m from the GPS positions{guess}"
    else:
        yield "the scale is unknown" + ": the GPS positions are too few, or do not fit" * bool(
            summary["frames_with_gps"]
        )
    yield from ("left out {name}: {why}".format(**frame) for frame in summary["left_out"])
    if summary["dense_points"]:
        yield f"dense.ply: {summary['dense_points']} points, with values in {summary['values']['units']}"
    yield f"report: {Path(options['out']) / 'report.html'}"


SUMMARIES: dict[str, Callable[[Any, Options], Iterator[str]]] = {
    "codebook": _codebook,
    "demo": _evaluation,
    "evaluate": _evaluation,
    "export": _export,
    "locate": _located,
    "match": _match,
    "reconstruct": _reconstruction,
    "register": _registration,
    "train": _training,
}
