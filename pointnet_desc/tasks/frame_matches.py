"""From a folder's frames to their features and verified matches."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from itertools import groupby

import numpy as np

from pointnet_desc.core.frames import as_frame
from pointnet_desc.core.lazy import OnDemand
from pointnet_desc.core.records import Features, Matches, Survey
from pointnet_desc.core.resizing import fitted
from pointnet_desc.core.stripes import without_stripes
from pointnet_desc.core.threads import in_threads
from pointnet_desc.io.workspace import Workspace
from pointnet_desc.models.images import ImageModel
from pointnet_desc.pipeline.landmarks import landmarks
from pointnet_desc.pipeline.pattern import SensorPattern
from pointnet_desc.structure.pairs import choose_pairs, verified_matches
from pointnet_desc.structure.records import Pair

_PIXELS_EACH, _MOST_FEATURES = 140, 3072
HELD_FRAMES = 48
"""Frames whose images, or maps of them, are in memory at once."""
_HELD = 512  # Frames whose features are in memory at once.


@dataclass(frozen=True)
class Frames:
    """A survey's frames at their working size."""

    survey: Survey

    @cached_property
    def images(self) -> Sequence[np.ndarray]:
        images = fitted(OnDemand(self.survey.images, lambda image: without_stripes(as_frame(image))))
        return OnDemand(range(len(images)), lru_cache(HELD_FRAMES)(images.__getitem__))

    @cached_property
    def _pattern(self) -> SensorPattern:
        return SensorPattern.of_unposed(self.images, self.survey.sizes, self.survey.thumbnails)

    def allowed(self, frame: int, image: np.ndarray) -> np.ndarray:
        """Where a frame shows the scene."""
        masks = self.survey.masks
        return self._pattern.clear(frame, image) & (True if masks is None else fitted(masks)[frame])


def frame_features(frames: Frames, model: ImageModel, workspace: Workspace) -> Sequence[Features]:
    def extract(frame: int) -> dict[str, np.ndarray]:
        allowed = frames.allowed(frame, image := frames.images[frame])
        count = int(np.clip(allowed.sum() // _PIXELS_EACH, model.query_points * 3 // 4, _MOST_FEATURES))
        found = landmarks(model, image, allowed, count)
        return {"points": found.points, "descriptors": found.descriptors}

    @lru_cache(_HELD)
    def features(frame: int) -> Features:
        return Features(**workspace.step(f"features-{frame}", partial(extract, frame)))

    in_threads(lambda frame: len(features(frame)), range(len(frames.images)), "extracting")
    return OnDemand(range(len(frames.images)), features)


def frame_matches(
    features: Sequence[Features], model: ImageModel, seed: int, workspace: Workspace
) -> dict[Pair, Matches]:
    """Of the pairs that have any."""

    def match(a: int, others: list[int]) -> dict[str, np.ndarray]:
        found = [verified_matches(features[a], features[b], model, seed) for b in others]
        return {
            "frames": np.repeat(others, [len(matches) for matches in found]),
            "indices": np.concatenate([matches.indices for matches in found]),
            "scores": np.concatenate([matches.scores for matches in found]),
        }

    pairs = workspace.step("pairs", lambda: {"pairs": np.array(choose_pairs(features, model, seed))})["pairs"].tolist()
    partners = {a: [b for _, b in own] for a, own in groupby(pairs, lambda pair: pair[0])}

    def matches_of(a: int) -> dict[Pair, Matches]:
        kept = workspace.step(f"matches-{a}", partial(match, a, partners[a]))
        every = Matches(kept["indices"], kept["scores"])
        return {(a, b): every.select(kept["frames"] == b) for b in np.unique(kept["frames"]).tolist()}

    return {pair: matches for part in in_threads(matches_of, partners, "matching") for pair, matches in part.items()}
