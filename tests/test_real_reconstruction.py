import shutil
from dataclasses import replace

import numpy as np
import pytest

from pointnet_desc.core.hardware import serial_numpy
from pointnet_desc.core.rigid import orientation_errors
from pointnet_desc.io.colmap import read_views
from pointnet_desc.io.survey import read_survey
from pointnet_desc.io.workspace import Workspace
from pointnet_desc.structure.bundle import adjusted
from pointnet_desc.tasks.reconstruct import recover


@pytest.mark.parametrize(("name", "limit"), [("gnome", 1.5), ("house", 0.5)])
@serial_numpy()
def test_every_frame_is_posed_under_shuffled_names(data, thermal, tmp_path, name, limit):
    views = read_views(data / "thermal" / name / "sparse")
    views = [views[index] for index in np.random.default_rng(0).permutation(len(views))]
    for index, view in enumerate(views):
        shutil.copy(data / "thermal" / name / "images" / view.name, tmp_path / f"{index:02}-{view.name}")
    found = recover(read_survey(tmp_path, None, views[0].camera.matrix[0, 0], None), thermal, 0, Workspace())
    assert not found.left_out
    errors = orientation_errors(np.array([view.camera_from_world for view in views]), found.model.poses)
    assert np.median(errors) < limit and errors.max() < 5

    model = found.solution.model
    detected = replace(model.tracks, positions=found.keypoints.positions[model.tracks.keypoint_ids])
    assert model.errors.mean() < 0.75 * adjusted(replace(model, tracks=detected), 0.5, 10).errors.mean()
