"""report.html: one file, with its pictures inside."""

import base64
from typing import Any

import jinja2

from pointnet_desc.evaluation.images import Result
from pointnet_desc.io.images import encode_picture
from pointnet_desc.report.examples import Example
from pointnet_desc.report.plots import error_plot, precision_recall_plot


def _embedded(data: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(data).decode()}"


def render_report(metrics: dict[str, Any], results: dict[str, Result], examples: list[Example]) -> str:
    error = metrics["data"]["error"]
    label = f"{error['name'].capitalize()} error ({error['unit']})"
    patch_plots = [
        precision_recall_plot({name: result.distance for name, result in results.items()}, "By descriptor distance"),
        precision_recall_plot({name: result.votes for name, result in results.items()}, "By codebook vote"),
    ]
    error_plots = [
        error_plot({name: result.upright for name, result in results.items()}, "Upright", label, error["limit"]),
        error_plot({name: result.rolled for name, result in results.items()}, "Rolled", label, error["limit"]),
    ]
    loader = jinja2.PackageLoader("pointnet_desc.report", ".")
    environment = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined)
    environment.filters["png"] = lambda data: _embedded(data, "png")
    environment.filters["jpeg"] = lambda picture: _embedded(encode_picture(picture, ".jpg"), "jpeg")
    template = environment.get_template("report.html.jinja")
    return template.render(**metrics, patch_plots=patch_plots, error_plots=error_plots, examples=examples)
