"""The report of a reconstruction."""

from typing import Any

import cv2
import numpy as np

from pointnet_desc.core.geometry import unproject
from pointnet_desc.core.records import Survey
from pointnet_desc.core.rigid import move
from pointnet_desc.report.examples import Example
from pointnet_desc.report.page import render
from pointnet_desc.report.pictures import panel
from pointnet_desc.report.splats import SIDE, fit_to_panel, splat
from pointnet_desc.structure.records import Sparse

_MOST_POINTS = 1_500_000
_CAMERA = (40, 110, 230)
_EDGES = [(0, 1), (0, 2), (0, 3), (0, 4), (1, 2), (2, 3), (3, 4), (4, 1)]


def _colours(values: np.ndarray, low: float, high: float) -> np.ndarray:
    """From violet to yellow. Black would hide the shading, and the palest yellow is lost on white."""
    levels = (45 + 195 * ((values - low) / (high - low or 1)).clip(0, 1)).astype(np.uint8)
    return cv2.applyColorMap(levels[:, None], cv2.COLORMAP_INFERNO)[:, 0, ::-1]


def _turned(view: np.ndarray, pitch: float, yaw: float) -> np.ndarray:
    return cv2.Rodrigues(np.radians([pitch, 0, 0]))[0] @ cv2.Rodrigues(np.radians([0, yaw, 0]))[0] @ view


def _cloud(points: np.ndarray, colours: np.ndarray, view: np.ndarray) -> np.ndarray:
    seen = points @ view.T
    return splat(fit_to_panel(seen, *np.quantile(seen, [0.005, 0.995], axis=0)), colours)


def _cameras(model: Sparse, points: np.ndarray, colours: np.ndarray, view: np.ndarray) -> np.ndarray:
    seen, centres = points @ view.T, model.centres[model.posed] @ view.T
    bounds = np.vstack([np.quantile(seen, [0.02, 0.98], axis=0), centres])
    reach = 0.04 * np.ptp(bounds, axis=0).max()
    low, high = bounds.min(0) - reach, bounds.max(0) + reach
    canvas = splat(fit_to_panel(seen, low, high), colours)
    for frame in model.posed:
        own = model.views[frame]
        corners = np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) * own.camera.size[::-1]
        frustum = np.vstack([model.centres[frame], unproject(own, corners, np.full(4, reach))])
        pixels = fit_to_panel(frustum @ view.T, low, high)[:, :2].round().astype(np.int32)
        cv2.polylines(canvas, list(pixels[_EDGES]), False, _CAMERA, 1, cv2.LINE_AA)
    return canvas


def _frame(image: np.ndarray, observed: np.ndarray) -> np.ndarray:
    grey, to_panel = panel(image)
    canvas = cv2.cvtColor(grey, cv2.COLOR_GRAY2RGB)
    for point in to_panel(observed).round().astype(int).tolist():
        cv2.circle(canvas, point, 1, (60, 220, 255), -1, cv2.LINE_AA)
    return canvas


def render_reconstruction(
    title: str, summary: dict[str, Any], survey: Survey, model: Sparse, points: np.ndarray, values: np.ndarray
) -> str:
    """`points` and their `values` are the cloud to draw."""
    step = len(points) // _MOST_POINTS + 1
    low, high = np.quantile(values[::step], [0.01, 0.99])
    points, colours = points[::step], _colours(values[::step], low, high)
    directions = model.poses[model.posed, 2, :3]
    central = model.posed[np.argmax(directions @ directions.mean(0))]
    front = model.poses[central, :3, :3]
    spread = np.linalg.eigh(np.cov(move(model.poses[central], model.centres[model.posed]).T))[1][:, 2]
    across = (
        (80, 0) if abs(spread[0]) + abs(spread[2]) >= abs(spread[1]) else (0, 80)
    )  # So that the cameras spread out.
    pictures = {
        f"From the direction of {survey.names[central]}": _cloud(points, colours, front),
        "That frame, and its points": _frame(
            survey.images[central], model.tracks.positions[model.tracks.in_view(central)]
        ),
        "From the left": _cloud(points, colours, _turned(front, 15, -35)),
        "From the right": _cloud(points, colours, _turned(front, 15, 35)),
        "The cameras": _cameras(model, points, colours, _turned(front, *across)),
        "The cameras, at a slant": _cameras(model, points, colours, _turned(front, 35, 40)),
    }
    counts = np.bincount(model.tracks.view_ids)
    errors = np.bincount(model.tracks.view_ids, model.errors)
    frames = [(survey.names[frame], counts[frame], errors[frame] / counts[frame]) for frame in model.posed]
    scale = np.tile(_colours(np.linspace(0, 1, SIDE), 0, 1), (8, 1, 1))
    return render(
        "reconstruction",
        data={"title": title},
        summary=summary,
        frames=frames,
        scale=(low, high, scale),
        examples=[Example("Pictures", pictures)],
    )
