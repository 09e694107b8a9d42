"""Which pairs to trust. A pair on the wrong window, or on the far side of an object, has a geometry of its own.

What gives it away is the other pairs: following true matches around a loop of frames leads back to the same feature.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping

import numpy as np
from scipy.spatial import KDTree

from pointnet_desc.core.records import Matches
from pointnet_desc.pipeline.tracks import Linker
from pointnet_desc.structure.records import Keypoints, KeypointTracks, Pair

_LEAST_CLOSING, _CLOSING_SHARE = 8, 0.2
_ROUNDS = 3
_NEAR_MATCH, _SAME_PLACE = 30.0, 10.0
_LEAST_ON_LINK = 50


class TrackGraph:
    """Tracks, and the pairs that they were linked from."""

    def __init__(self, keypoints: Keypoints, matched: Mapping[Pair, Matches]) -> None:
        self.keypoints = keypoints
        self.strengths = {pair: float(matches.scores.sum()) for pair, matches in matched.items()}
        strongest = sorted(matched, key=lambda pair: -self.strengths[pair])
        self.edges = {
            pair: matched[pair].indices[np.argsort(-matched[pair].scores, kind="stable")] + keypoints.starts[[*pair]]
            for pair in strongest
            if len(matched[pair])
        }
        """(M, 2) keypoint IDs of each pair that has matches. Both are ordered strongest first."""
        self._sureness = np.zeros(len(keypoints.positions), np.float32)
        for pair, matches in matched.items():
            np.maximum.at(self._sureness, matches.indices + keypoints.starts[[*pair]], matches.scores[:, None])
        self._forget()

    def _forget(self) -> None:
        self.trusted: list[Pair] = []
        self.links: list[Pair] = []
        """The trusted pairs that no loop confirms."""
        self.groups = np.arange(len(self.keypoints.starts) - 1)
        """For each frame, a label that it shares with all those that trusted pairs lead to."""
        self._linker = Linker(self.keypoints.frame_ids)

    @property
    def doubted(self) -> list[Pair]:
        trusted = set(self.trusted)
        return [pair for pair in self.edges if pair not in trusted]

    def trust(self, pairs: Iterable[Pair]) -> None:
        for pair in pairs:
            if self.groups[pair[0]] != self.groups[pair[1]] or self.is_news(pair):
                self.links.append(pair)
            self._linker.join(self.edges[pair])
            self.trusted.append(pair)
            self.groups[self.groups == self.groups[pair[1]]] = self.groups[pair[0]]

    def _closes_loops(self, pair: Pair) -> bool:
        closing, clashing = self._linker.compare(self.edges[pair])
        return closing >= max(_LEAST_CLOSING, _CLOSING_SHARE * len(self.edges[pair]), clashing)

    def is_news(self, pair: Pair) -> bool:
        """Whether the tracks have next to nothing to say of a pair, for it or against it."""
        return sum(self._linker.compare(self.edges[pair])) < _CLOSING_SHARE * len(self.edges[pair])

    def grow(self, least: float = 0) -> None:
        """Start afresh, and trust each pair that is the first between its frames' groups, or that the tracks confirm.

        The latter must have a share `least` of the strength of its frames' best pairs. Those that are left may be
        false, or may close a loop too long for any track: only poses can tell.
        """
        self._forget()
        best = {frame: self.strengths[pair] for pair in reversed(self.edges) for frame in pair}
        for _ in range(_ROUNDS):
            self.trust(
                (a, b)
                for a, b in self.doubted
                if self.groups[a] != self.groups[b]
                or (self.strengths[a, b] >= least * min(best[a], best[b]) and self._closes_loops((a, b)))
            )

    def _ends(self, start: int, end: int) -> tuple[np.ndarray, np.ndarray]:
        pixels = self.keypoints.positions[self.edges[min(start, end), max(start, end)]]
        return (pixels[:, 0], pixels[:, 1]) if start < end else (pixels[:, 1], pixels[:, 0])

    def _carried(self, pixels: np.ndarray, start: int, end: int) -> np.ndarray:
        """Where pixels of one frame lie in another, going by the nearest match. Far from any, they are NaN."""
        here, there = self._ends(start, end)
        linear = np.linalg.lstsq(here - here.mean(0), there - there.mean(0))[0]
        distances, nearest = KDTree(here).query(np.nan_to_num(pixels))
        return np.where(distances[:, None] < _NEAR_MATCH, there[nearest] + (pixels - here[nearest]) @ linear, np.nan)

    def _closes_triangles(self, pair: Pair, partners: Mapping[int, set[int]]) -> bool:
        (a, b), (first, second) = pair, self._ends(*pair)
        ways = [self._carried(self._carried(first, a, via), via, b) - second for via in partners[a] & partners[b]]
        misses = np.linalg.norm(np.reshape(ways, (-1, 2)), axis=1)
        closing, missing = int(np.sum(misses < _SAME_PLACE)), int(np.sum(misses >= _SAME_PLACE))
        return closing >= max(_LEAST_CLOSING, 2 * missing)

    def widen(self) -> None:
        """Also trust the pairs whose matches lead to where those through a third frame do, if not to the same features.

        That ties in parts that share few features, such as strips flown in opposite directions. It also lets in
        outlines, which slide, so it is for when the surer test leaves frames out.
        """
        partners: dict[int, set[int]] = defaultdict(set)
        waiting, added = self.doubted, list(self.trusted)
        while added:
            for a, b in added:
                partners[a].add(b)
                partners[b].add(a)
            touched = set(np.ravel(added).tolist())
            added = [
                pair for pair in waiting if not touched.isdisjoint(pair) and self._closes_triangles(pair, partners)
            ]
            self.trust(added)
            waiting = self.doubted

    def tracks(self, frames: np.ndarray) -> KeypointTracks:
        keypoints = self.keypoints
        every = KeypointTracks(
            self._linker.components(), keypoints.frame_ids, keypoints.positions, np.arange(len(keypoints.positions))
        )
        every = every.select(np.isin(every.view_ids, frames))
        return every.select(every.seen_in(2))

    def thinned(self, tracks: KeypointTracks, cells: int) -> KeypointTracks:
        """The surest track through three frames in each of a frame's `cells`, and enough on each link to hold it.

        Not the longest: those slide along outlines, and through a long lens they fold a model.
        """
        lengths = np.bincount(tracks.point_ids)
        worth = np.bincount(tracks.point_ids, self._sureness[tracks.keypoint_ids]) / lengths + (lengths >= 3)
        kept = np.zeros(tracks.point_count, bool)
        for frame in np.unique(tracks.view_ids):
            rows = tracks.in_view(frame)
            rows = rows[np.lexsort([-worth[tracks.point_ids[rows]], ~kept[tracks.point_ids[rows]]])]
            positions = tracks.positions[rows] - tracks.positions[rows].min(0)
            places = (positions / (positions.max(0) + 1) * np.sqrt(cells)).astype(int) @ [1, cells]
            kept[tracks.point_ids[rows[np.unique(places, return_index=True)[1]]]] = True
        point_ids = np.full(len(self._sureness), -1)
        point_ids[tracks.keypoint_ids] = tracks.point_ids
        for pair in self.links:
            first, second = point_ids[self.edges[pair]].T
            shared = first[(first == second) & (first >= 0)]
            kept[shared[np.argsort(~kept[shared], kind="stable")[:_LEAST_ON_LINK]]] = True
        return tracks.select(kept[tracks.point_ids])
