"""Which rigid motion is best, and whether it is good enough to be an answer."""

from dataclasses import dataclass

import numpy as np

from pointnet_desc.core.rigid import move
from pointnet_desc.pipeline.consensus import moments, separation
from pointnet_desc.pipeline.evidence import Weighed

_RIVAL = 8.0  # Voxels from the best pose, beyond which another is a different answer.
_LEAST_INLIERS, _LEAST_FIRMNESS, _LEAST_LEAD = 10, 0.05, 1.0
_LEAST_LED_SCORE, _LEAST_SCORE, _SURE_SCORE, _SURE_IN_CLUTTER = 8.6, 9.6, 12.3, 12.0
_SLIVER, _LEAST_SLIVER_SCORE = 0.21, 10.6
_AMPLE_SCORE, _AMPLE_LEAD = 11.0, 3.0
_LEAD_A_POINT = 2.5  # For each point that a score lacks of being sure.
_USUAL_CONFLICT = 0.05


@dataclass(frozen=True)
class Evidence:
    """For the best pose. `Weighed` and `conflicts` define the figures."""

    matches: int
    inliers: int
    overlap: float
    fit: float
    likeness: float
    firmness: float
    conflict: float | None
    score: float
    lead: float | None
    """Of the score over that of the best different pose, if there is one."""

    def objection(self) -> str | None:
        """Why the pose is no answer, if it is none."""
        if self.inliers >= _LEAST_INLIERS and self.firmness < _LEAST_FIRMNESS:
            return "ambiguous: the surfaces that meet could slide or turn on each other, as planes and cylinders do"
        in_clutter = self.conflict is None  # There, poses elsewhere are no rivals, so a lead says less.
        lacking = (_SURE_IN_CLUTTER if in_clutter else _SURE_SCORE) - self.score
        led = self.lead is None or self.lead >= max(_LEAST_LEAD, _LEAD_A_POINT * lacking)
        least = _LEAST_LED_SCORE if led and not in_clutter else _LEAST_SCORE
        if self.overlap < _SLIVER and not in_clutter:  # A corner of any room fits a corner of another.
            least = _LEAST_SLIVER_SCORE
        if self.inliers < _LEAST_INLIERS or self.score < least:
            return (
                f"the clouds overlap too little, or not at all: under the best pose {self.inliers} of {self.matches}"
                f" matches agree, and {self.fit:.0%} of the points that meet lie on one surface"
            )
        return None if led else "ambiguous: two different poses fit about equally well"

    def beyond_doubt(self) -> bool:
        """Whether more keypoints would only confirm the pose. Fewer give a right pose a lower score, not a higher."""
        return self.score >= _AMPLE_SCORE and (self.lead is None or self.lead >= _AMPLE_LEAD) and not self.objection()


def choose(
    motions: np.ndarray, weighed: Weighed, conflicts: np.ndarray | None, points: np.ndarray
) -> tuple[int, Evidence]:
    """The row of the best motion, and its evidence. Motions differ by where they put `points`.

    There are no `conflicts` for an object in clutter, where other things do stand clear of its surface. A motion that
    puts it in another place altogether is then no rival, since the scene may hold two.
    """
    scores = weighed.score(_USUAL_CONFLICT if conflicts is None else conflicts)
    best = int(scores.argmax())
    is_rival = separation(motions, motions[best], moments(points)) > _RIVAL
    if conflicts is None:
        middles = move(motions, points.mean(0, keepdims=True))[:, 0]
        is_rival &= np.linalg.norm(middles - middles[best], axis=1) < np.sqrt(points.var(0).sum())
    return best, Evidence(
        matches=weighed.matches,
        **{name: getattr(weighed, name)[best].item() for name in ("inliers", "overlap", "fit", "likeness", "firmness")},
        conflict=None if conflicts is None else float(conflicts[best]),
        score=float(scores[best]),
        lead=float(scores[best] - scores[is_rival].max()) if is_rival.any() else None,
    )
