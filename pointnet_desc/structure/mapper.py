"""A first model from tracks, by pycolmap's incremental mapper."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pointnet_desc.core.records import Lens
from pointnet_desc.structure.colmap import fill_database, pycolmap, quiet, with_cameras_of
from pointnet_desc.structure.records import Keypoints, KeypointTracks, Pair, Sparse

TOLERANCE = 4.0
_LEAST_SHARED = 10


def shared_keypoints(tracks: KeypointTracks, keypoints: Keypoints, pairs: Sequence[Pair]) -> dict[Pair, np.ndarray]:
    """For each pair, the tracks that both frames see, as (M, 2) keypoints counted from each frame's first."""
    rows = {frame: tracks.in_view(frame) for frame in np.unique(pairs)}
    shared = {}
    for a, b in pairs:
        _, first, second = np.intersect1d(tracks.point_ids[rows[a]], tracks.point_ids[rows[b]], True, True)
        if len(first) >= _LEAST_SHARED:
            ids = tracks.keypoint_ids[np.column_stack([rows[a][first], rows[b][second]])]
            shared[a, b] = ids - keypoints.starts[[a, b]]
    return shared


def map_tracks(
    tracks: KeypointTracks,
    keypoints: Keypoints,
    pairs: Sequence[Pair],
    lenses: Sequence[Lens],
    lens_ids: np.ndarray,
    seed: int,
    start: Pair | None = None,
) -> Sparse | None:
    """The cameras of the largest model that grows, with all the tracks in its frames and no points yet."""
    unknown = any(lens.source == "data" for lens in lenses)
    options = pycolmap.IncrementalPipelineOptions(
        random_seed=seed % 2**31,
        num_threads=1,
        extract_colors=False,
        multiple_models=False,
        min_num_matches=_LEAST_SHARED,
        ba_refine_focal_length=unknown,
        ba_refine_extra_params=False,
        constant_cameras={index + 1 for index, lens in enumerate(lenses) if lens.source != "data"},
        max_focal_length_ratio=50,
        max_extra_param=1e3,
        structure_less_registration_fallback=False,
        # The model is adjusted again afterwards, so here a few steps will do.
        ba_local_max_num_iterations=8,
        ba_local_max_refinements=1,
        ba_global_max_num_iterations=15,
        ba_global_max_refinements=2,
        ba_global_frames_ratio=1.4,
        ba_global_points_ratio=1.4,
        ba_local_function_tolerance=1e-3,
        ba_global_function_tolerance=1e-4,
    )
    if start:
        options.init_num_trials, options.mapper.init_min_tri_angle = 1, 6
        options.init_image_id1, options.init_image_id2 = start[0] + 1, start[1] + 1
    options.mapper.mergedict({"init_min_num_inliers": 40, "abs_pose_min_num_inliers": 15, "abs_pose_max_error": 8})
    options.mapper.init_max_forward_motion = 1  # A drive has no other kind.
    # Its limits are angles, which through a long lens would be hundreds of pixels.
    angle = min(2.0, float(np.degrees(2 * TOLERANCE / max(lens.focal for lens in lenses))))
    options.triangulation.mergedict(
        {"create_max_angle_error": angle, "continue_max_angle_error": angle, "re_max_angle_error": 2.5 * angle}
    )
    positions = keypoints.positions.copy()
    positions[tracks.keypoint_ids] = tracks.positions
    keypoints, manager = replace(keypoints, positions=positions), pycolmap.ReconstructionManager()
    with quiet(), pycolmap.Database.open(":memory:") as database:
        names = [str(frame) for frame in range(len(lens_ids))]
        fill_database(database, names, lenses, lens_ids, keypoints, shared_keypoints(tracks, keypoints, pairs))
        pycolmap.set_random_seed(options.random_seed)
        pycolmap.IncrementalPipeline(options, database, manager).run()
    if not manager.size():
        return None
    found = manager.get(0)
    blank = Sparse(lenses, lens_ids, np.tile(np.eye(4), (len(lens_ids), 1, 1)), tracks, np.empty((0, 3)))
    posed = np.isin(tracks.view_ids + 1, found.reg_image_ids())
    return replace(with_cameras_of(found, blank), tracks=tracks.select(posed))
