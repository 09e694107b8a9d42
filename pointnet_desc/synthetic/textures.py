"""Generated thermal-like surfaces: soft blotches under overlapping shapes, some of which repeat in rows."""

import cv2
import numpy as np


def _clouds(random: np.random.Generator, side: int, slope: float) -> np.ndarray:
    """Noise whose amplitude grows with wavelength to the power `slope`, with unit deviation."""
    total = np.zeros((side, side), np.float32)
    for wavelength in (3, 6, 12, 24, 48, 96):
        cells = random.standard_normal((side // wavelength + 2,) * 2, np.float32)
        total += wavelength**slope * cv2.resize(cells, (side, side), interpolation=cv2.INTER_CUBIC)
    return total / total.std()


def _outline(random: np.random.Generator, size: float) -> np.ndarray:
    """A rectangle, a bar or a rounded blob about the origin, as (K, 2) vertices."""
    if random.random() < 0.6:
        aspect = np.exp(random.uniform(-1.5, 1.5))
        return np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) * [size * aspect, size / aspect] / 2
    angles = np.linspace(0, 2 * np.pi, random.integers(3, 12), endpoint=False) + random.uniform(0, 2 * np.pi)
    return np.stack([np.cos(angles), np.sin(angles)], 1) * size * random.uniform(0.3, 0.7, (len(angles), 1))


def texture(random: np.random.Generator, side: int) -> np.ndarray:
    """A (side, side) float32 surface with values of about unit deviation."""
    fine = 2 * side  # Drawn at twice the size, for edges that lie between pixels.
    canvas = np.zeros((fine, fine), np.float32)
    sizes = np.sort(10 * random.uniform(0.002, 1, round(random.uniform(0.3, 1.5) * side**2 / 700)) ** -0.55)
    for size in sizes[::-1]:
        outline = _outline(random, size) + random.uniform(0, fine, 2)
        value = random.normal() * random.uniform(0.2, 1)
        repeats = random.integers(1, 7, 2) if random.random() < 0.15 else (1, 1)
        pitch = np.ptp(outline, axis=0) * random.uniform(1.1, 2.5, 2) + 2
        for cell in np.ndindex(*repeats):
            vertices = np.round(outline + pitch * cell).astype(np.int32)
            cv2.fillPoly(canvas, [vertices], (value + 0.1 * random.normal(),))
    sharp = cv2.resize(canvas, (side, side), interpolation=cv2.INTER_AREA)
    conducted = cv2.GaussianBlur(sharp, (0, 0), random.uniform(2, 6))
    surface = sharp + random.uniform(0, 1.5) * conducted
    surface += random.uniform(0.1, 0.6) * _clouds(random, side, random.uniform(0.3, 1.2))
    return cv2.GaussianBlur(surface / surface.std(), (0, 0), random.uniform(0.5, 1.2))
