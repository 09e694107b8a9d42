"""What `locate` says of one query."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from pointnet_desc.core.records import Camera
from pointnet_desc.pipeline.library import Known, Shelf
from pointnet_desc.pipeline.match import Pairing
from pointnet_desc.pipeline.recognition import ImageEvidence
from pointnet_desc.pipeline.verdict import Evidence

_SHARED = 0.2


@dataclass(frozen=True)
class Found:
    name: str
    camera_from_object: np.ndarray
    """(4, 4) into the camera's axes, or into the query cloud's."""
    evidence: ImageEvidence | Evidence
    query_points: np.ndarray
    """The inliers: (M, 2) pixels, or (M, 3) points of the cloud."""
    object_points: np.ndarray
    """(M, 3) the object's points that they show."""
    camera: Camera | None = None
    """The one that the pose goes with, given or estimated. None for a cloud."""

    def as_json(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "camera_from_object": self.camera_from_object.tolist(),
            "inliers": len(self.query_points),
            "evidence": asdict(self.evidence),
        }


@dataclass(frozen=True)
class Located:
    query: str | None = None
    """Its file, if it has one."""
    objects: list[Found] = field(default_factory=list)
    """Surest first."""
    reason: str | None = None
    """Why there are none."""
    unusable: bool = False
    """Whether the reason is that the query is bad input."""

    def as_json(self) -> dict[str, Any]:
        return {"query": self.query, "objects": [found.as_json() for found in self.objects], "reason": self.reason}


class Search:
    """Keeps the best pose of each object that one query is searched for, over any number of looks at it."""

    def __init__(self) -> None:
        self.best: dict[str, Found] = {}
        self.failure = "it has no features"
        """The reason to give if no object has any pose."""

    @property
    def found(self) -> dict[str, Found]:
        return {name: best for name, best in self.best.items() if not best.evidence.objection()}

    def through(
        self, shelf: Shelf, descriptors: np.ndarray, best_pose: Callable[[Known, Pairing], Found | None]
    ) -> None:
        for known in shelf.worth_trying(descriptors, lambda name: name in self.found) if len(descriptors) else ():
            pairing, earlier = shelf.match(known, descriptors), self.best.get(known.name)
            if (best := best_pose(known, pairing)) is None:
                self.failure = f"{known.name}: no pose fits its {len(pairing)} matches"
            elif earlier is None or best.evidence.score > earlier.evidence.score:
                self.best[known.name] = best

    def conclusion(self) -> Located:
        """Two codebooks of like objects can both fit one of them. The surer then has many of the other's inliers."""
        kept: list[Found] = []
        for one in sorted(self.found.values(), key=lambda one: -one.evidence.score):
            claimed = {tuple(point) for other in kept for point in other.query_points.tolist()}
            if sum(tuple(point) in claimed for point in one.query_points.tolist()) <= _SHARED * len(one.query_points):
                kept.append(one)
        if kept:
            return Located(objects=kept)
        nearest = max(self.best.values(), key=lambda one: one.evidence.score, default=None)
        return Located(reason=f"{nearest.name}: {nearest.evidence.objection()}" if nearest else self.failure)
