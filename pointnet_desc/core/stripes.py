"""Stripes along a sensor's columns or rows, where they are strong enough to hide the scene."""

import cv2
import numpy as np

_LINES = 48  # Rows that are enough to tell.
_STRONG = 1.2  # The stripes' steps, against all other steps between neighbours.
_WIDEST = 25.0  # Pixels. What varies more slowly is taken to be the scene.


def _without_columns(frame: np.ndarray) -> np.ndarray:
    steps = np.diff(frame[:: len(frame) // _LINES + 1])
    shared = np.median(steps, 0)
    # A ramp's steps are shared too, but unlike a stripe's they do not change from column to column.
    if np.median(np.abs(np.diff(shared))) <= _STRONG * 2**0.5 * np.median(np.abs(steps - shared)):
        return frame
    offsets = np.cumulative_sum(np.median(np.diff(frame), 0), dtype=float, include_initial=True)[None].astype(
        np.float32
    )
    return frame - (offsets - cv2.GaussianBlur(offsets, (0, 0), _WIDEST, sigmaY=0.1))


def without_stripes(frame: np.ndarray) -> np.ndarray:
    """The same array, unless it has strong ones."""
    return np.ascontiguousarray(_without_columns(_without_columns(frame).T).T)
