"""Pictures of matches."""

from collections.abc import Callable

import cv2
import numpy as np

from pointnet_desc.core.frames import as_frame, to_bytes

_HEIGHT, _WIDEST, _GAP = 512, 1024, 8
_MOST_LINES = 120
_RIGHT, _WRONG = (60, 220, 255), (255, 90, 40)  # Blue and orange, which colour-blind readers tell apart too.
_SUBPIXEL_BITS = 4


def panel(image: np.ndarray) -> tuple[np.ndarray, Callable[[np.ndarray], np.ndarray]]:
    """An image in bytes at a size to look at, and the map from its pixels to the panel's."""
    scale = min(_HEIGHT / image.shape[0], _WIDEST / image.shape[1])
    size = [max(1, round(side * scale)) for side in image.shape[::-1]]
    grey = cv2.resize(to_bytes(as_frame(image), equalised=True), size, interpolation=cv2.INTER_AREA)
    return np.pad(grey, ((0, _HEIGHT - len(grey)), (0, 0)), constant_values=255), lambda at: (at + 0.5) * scale - 0.5


def draw_matches(
    first: np.ndarray, second: np.ndarray, points0: np.ndarray, points1: np.ndarray, correct: np.ndarray | None = None
) -> np.ndarray:
    """The images side by side in RGB. Every match has a dot, and an even sample has lines too."""
    (left, to_left), (right, to_right) = panel(first), panel(second)
    canvas = cv2.cvtColor(np.hstack([left, np.full((_HEIGHT, _GAP), 255, np.uint8), right]), cv2.COLOR_GRAY2RGB)
    segments = (
        np.stack([to_left(points0), to_right(points1) + np.array([left.shape[1] + _GAP, 0])], 1) * 2**_SUBPIXEL_BITS
    )
    every = -(-len(segments) // _MOST_LINES)
    for index, (start, end) in enumerate(segments.round().astype(int).tolist()):
        colour = _RIGHT if correct is None or correct[index] else _WRONG
        if index % every == 0:
            cv2.line(canvas, start, end, colour, 1, cv2.LINE_AA, _SUBPIXEL_BITS)
        for point in (start, end):
            cv2.circle(canvas, point, 3 * 2**_SUBPIXEL_BITS // 2, colour, -1, cv2.LINE_AA, _SUBPIXEL_BITS)
    return canvas
