"""False colour, back to the order of its palette. Luminance need not rise with temperature: a rainbow's does not."""

from functools import cache

import cv2
import numpy as np
from scipy.spatial import KDTree

_IRONBOW = [
    (0, 0, 0), (0, 0, 74), (27, 0, 128), (66, 0, 149), (104, 0, 156), (140, 0, 157), (168, 1, 153), (186, 4, 149),
    (199, 14, 139), (210, 29, 118), (221, 47, 78), (229, 68, 25), (235, 86, 5), (241, 102, 1), (244, 122, 0),
    (248, 140, 0), (253, 162, 0), (254, 184, 0), (254, 203, 1), (255, 220, 16), (255, 234, 70), (255, 244, 153),
    (255, 255, 250),
]  # fmt: skip
_OF_MATPLOTLIB = (
    "jet",
    "turbo",
    "rainbow",
    "nipy_spectral",
    "gist_rainbow_r",
    "inferno",
    "magma",
    "plasma",
    "viridis",
    "hot",
)
_SAMPLE, _BLACK = 2048, 12
_LEAST_CHROMA, _MOST_CELLS = 40, 160  # A palette is a curve, which passes through few of the 4,096 cells of colour.
_TOLERANCE, _ON_PALETTE = 24.0, 0.8  # JPEG moves colours, and an overlay is not on the palette at all.
_LEAST_BAR = 350.0  # The length of its curve through colours.


def _resampled(colours: np.ndarray) -> np.ndarray:
    places = np.linspace(0, len(colours) - 1, 256)
    return np.column_stack([np.interp(places, np.arange(len(colours)), channel) for channel in colours.T])


@cache
def _known() -> list[tuple[str, np.ndarray]]:
    from matplotlib import colormaps

    levels = np.arange(256, dtype=np.uint8)
    palettes = [("ironbow", _resampled(np.array(_IRONBOW)))]
    palettes += [(name, 255 * colormaps[name](levels)[:, :3]) for name in _OF_MATPLOTLIB]
    of_opencv = {"rainbow": (cv2.COLORMAP_RAINBOW, -1), "hot": (cv2.COLORMAP_HOT, 1)}  # Red is hot.
    return palettes + [
        (name, cv2.applyColorMap(levels[::step, None], code)[:, 0, ::-1]) for name, (code, step) in of_opencv.items()
    ]


def _scale_bar(rgb: np.ndarray) -> np.ndarray | None:
    """The colours, from the bottom up, of the upright strip that runs smoothly through the most of them."""
    image = rgb.astype(np.int16)
    even = np.abs(image[:, 3:] - image[:, :-3]).max(2) < 14
    smooth = even[1:] & (np.abs(np.diff(image[:, 1:-2], axis=0)).max(2) < 36)
    rows = np.arange(len(smooth))[:, None]
    lengths = rows - np.maximum.accumulate(np.where(smooth, -1, rows), 0)
    best, longest = None, _LEAST_BAR
    for column in np.flatnonzero(lengths.max(0) > len(smooth) / 5):
        end = lengths[:, column].argmax() + 1
        strip = image[end - lengths[end - 1, column] : end + 1, column + 1 : column + 3].mean(1)[::-1]
        coarse = strip[np.linspace(0, len(strip) - 1, 20).astype(int)]
        steps = np.linalg.norm(np.diff(coarse, axis=0), axis=1)
        # A scene's own gradients go to and fro, where a bar never returns to a colour.
        apart = np.linalg.norm(coarse[:, None] - coarse, axis=2)[np.triu_indices(20, 4)].min() > _TOLERANCE
        if apart and steps.sum() > longest:
            best, longest = strip, steps.sum()
    return None if best is None else _resampled(best)


def _sample(rgb: np.ndarray) -> np.ndarray:
    """Colours (N, 3), less a black frame. The flatter places come first: JPEG mixes the colours of the others."""
    step = max(1, round(np.sqrt(rgb.size / 3 / _SAMPLE)))
    here, there = (part[::step, ::step].reshape(-1, 3).astype(int) for part in (rgb[:-2, :-2], rgb[2:, 2:]))
    colours = here[np.argsort(np.abs(here - there).sum(1), kind="stable")]
    return colours[colours.max(1) > _BLACK]


def _is_colourful(rgb: np.ndarray) -> bool:
    if rgb.ndim != 3 or rgb.dtype != np.uint8 or len(sample := _sample(rgb)) < _SAMPLE / 20:
        return False
    return bool(np.median(np.ptp(sample, axis=1)) >= _LEAST_CHROMA)


def looks_false(rgb: np.ndarray) -> bool:
    """Whether an image is as colourful as false colour, with as few colours."""
    if not _is_colourful(rgb):
        return False
    flat = (sample := _sample(rgb))[: len(sample) // 2]
    return bool(np.sort(np.bincount((flat // 16) @ [256, 16, 1]))[-_MOST_CELLS:].sum() > 0.85 * len(flat))


def palette_order(rgb: np.ndarray) -> tuple[np.ndarray, str] | None:
    """(H, W) from 0 to 255, and the palette's name: a known one, or else the image's own scale bar."""
    if not _is_colourful(rgb):
        return None
    sample = _sample(rgb)

    def misfit(palette: np.ndarray) -> float:
        distances = KDTree(palette).query(sample)[0]
        flat, every = (np.quantile(own, _ON_PALETTE) for own in (distances[: len(sample) // 2], distances))
        return float(distances.clip(0, 2 * _TOLERANCE).mean()) if max(flat, every / 2) < _TOLERANCE else np.inf

    fits = [(misfit(palette), f"the {name} palette", palette) for name, palette in _known()]
    if looks_false(rgb):  # A bar may be cut short, or carry ticks, so it has to fit clearly better.
        bars = (bar for image in (rgb, rgb.transpose(1, 0, 2)[::-1]) if (bar := _scale_bar(image)) is not None)
        fits += [(1.5 * misfit(bar) + 1, "its scale bar", bar) for bar in bars]
    worst, name, palette = min(fits, key=lambda fit: fit[0])
    if worst == np.inf:
        return None
    codes, places = np.unique(rgb.astype(np.int32) @ np.array([65536, 256, 1], np.int32), return_inverse=True)
    levels = KDTree(palette).query((codes[:, None] >> [16, 8, 0]) & 255)[1]
    return levels.astype(np.uint8)[places].reshape(rgb.shape[:2]), name
