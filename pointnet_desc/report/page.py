"""report.html: one file, with its pictures inside."""

import base64
from typing import Any

import jinja2

from pointnet_desc.evaluation.images import Result
from pointnet_desc.evaluation.patches import Scored
from pointnet_desc.evaluation.registration import CONDITIONS, ERROR_LIMIT, Attempt, select
from pointnet_desc.io.images import encode_picture
from pointnet_desc.report.examples import Example
from pointnet_desc.report.plots import error_plot, precision_recall_plot


def _embedded(data: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(data).decode()}"


def render(template: str, **values: Any) -> str:
    loader = jinja2.PackageLoader("pointnet_desc.report", ".")
    environment = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined)
    environment.filters["png"] = lambda data: _embedded(data, "png")
    environment.filters["jpeg"] = lambda picture: _embedded(encode_picture(picture, ".jpg"), "jpeg")
    environment.filters["percent"] = lambda value, digits=1: "-" if value is None else f"{100 * value:.{digits}f}"
    return environment.get_template(f"{template}.html.jinja").render(**values)


def render_report(metrics: dict[str, Any], results: dict[str, Result], examples: list[Example]) -> str:
    error = metrics["data"]["error"]
    label = f"{error['name'].capitalize()} error ({error['unit']})"
    patch_plots = [
        precision_recall_plot({name: result.distance for name, result in results.items()}, "By descriptor distance"),
        precision_recall_plot({name: result.votes for name, result in results.items()}, "By codebook vote"),
    ]
    error_plots = [
        error_plot(
            {name: [outcome.error for outcome in getattr(result, condition)] for name, result in results.items()},
            condition.capitalize(),
            label,
            error["limit"],
        )
        for condition in ("upright", "rolled")
    ]
    return render("images", **metrics, patch_plots=patch_plots, error_plots=error_plots, examples=examples)


def render_scan_report(
    metrics: dict[str, Any], scored: dict[str, Scored], attempts: dict[str, list[Attempt]], examples: list[Example]
) -> str:
    error_plots = {
        benchmark: [
            error_plot(
                {name: [each.error for each in select(own, benchmark, condition)] for name, own in attempts.items()},
                f"{benchmark}, {condition}, all scenes pooled",
                "Error (m)",
                ERROR_LIMIT,
            )
            for condition in CONDITIONS
        ]
        for benchmark in metrics["data"]["benchmarks"]
    }
    patch_plot = precision_recall_plot(scored, "By descriptor distance")
    return render("scans", **metrics, patch_plot=patch_plot, error_plots=error_plots, examples=examples)
