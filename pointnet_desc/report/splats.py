"""Points drawn as a shaded surface, in parallel projection."""

import cv2
import numpy as np

SIDE, _MARGIN = 560, 14


def fit_to_panel(seen: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Points (N, 3) in a viewer's axes to pixels and depths, so that the box from `low` to `high` fills a panel."""
    scale = (SIDE - 2 * _MARGIN) / (np.max((high - low)[:2]) or 1)
    return ((seen - (low + high) / 2) * scale + SIDE / 2).clip(-SIDE, 2 * SIDE)


def splat(pixels: np.ndarray, colours: np.ndarray, jitter: float = 0) -> np.ndarray:
    """RGB on white. With `jitter` in depth, points that lie on one surface all get to show."""
    order = np.argsort(-pixels[:, 2] - np.random.default_rng(0).uniform(0, jitter, len(pixels)))
    order = order[((pixels[order, :2] >= 1) & (pixels[order, :2] < SIDE - 2)).all(1)]
    columns, rows = pixels[order, :2].astype(int).T
    spread = np.ones((2, 2) if len(pixels) > 60_000 else (3, 3), np.uint8)
    nearest = np.zeros((SIDE, SIDE), np.float32)
    nearest[rows, columns] = np.arange(1, len(order) + 1)
    shown = np.append(0, order)[(ranks := cv2.dilate(nearest, spread).astype(int))]
    # Eye-dome lighting: a pixel darkens by how far it lies behind its surroundings.
    depth = np.where(ranks > 0, pixels[shown, 2], 0).astype(np.float32)
    around = cv2.GaussianBlur(depth, (0, 0), 5) / (cv2.GaussianBlur((ranks > 0).astype(np.float32), (0, 0), 5) + 1e-6)
    light = (0.85 - 0.35 * np.tanh((depth - around) / 8) - 0.35 * (depth / SIDE - 0.5)).clip(0.25, 1)
    return np.where(ranks[..., None] > 0, colours[shown] * light[..., None], 255).astype(np.uint8)
