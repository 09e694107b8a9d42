"""Fitting lenses to a model, as far as its frames can fix them.

Frames that all look the same way fit any focal length, with the depths stretched to suit, and any distortion, with
the scene bowed to suit. Left free, either drifts far for next to no gain.
"""

from dataclasses import replace

import numpy as np

from pointnet_desc.core.errors import NoAnswer
from pointnet_desc.core.records import Lens
from pointnet_desc.structure.bundle import adjusted, cost
from pointnet_desc.structure.records import Sparse

_LEAST_GAIN = 0.03  # The share of the cost by which the frames must prefer a value.
_REFUTED, _REFUTING_GAIN = 1.15, 0.15  # A user's focal length is wrong if one so different is so much better.
_FOCAL_STEP = 1.25
_AROUND = 30.0  # Degrees between viewing directions, from which on a shape hardly depends on an unfixed focal length.


def _with_lens(model: Sparse, index: int, lens: Lens) -> Sparse:
    return replace(model, lenses=[lens if own == index else other for own, other in enumerate(model.lenses)])


def unknown_focals(model: Sparse) -> list[int]:
    return [index for index in model.used_lenses if model.lenses[index].source == "data"]


def with_distortion(model: Sparse, scale: float) -> Sparse:
    """Adjusted, and with radial distortion only where it fits clearly better than none."""
    focals = unknown_focals(model)
    if all(lens.source == "camera" for lens in model.lenses):
        return adjusted(model, scale)
    straight = [
        lens if lens.source == "camera" else replace(lens, camera=replace(lens.camera, distortion=()))
        for lens in model.lenses
    ]
    plain = adjusted(replace(model, lenses=straight), scale, focals=focals)
    bent = any(lens.source != "camera" and any(lens.camera.distortion) for lens in model.lenses)
    curved = adjusted(model if bent else plain, scale, 150, focals=focals, distortion=True)
    return curved if cost(curved, scale) < (1 - _LEAST_GAIN) * cost(plain, scale) else plain


def _is_firm(model: Sparse, index: int, scale: float) -> bool:
    """Whether the cost rises clearly when a lens is held a quarter longer, and shorter, than it was found."""
    lens = model.lenses[index]
    for zoom in (_FOCAL_STEP, 1 / _FOCAL_STEP):
        poses = model.poses.copy()
        # Standing back as far as the lens is longer leaves the picture nearly as it was.
        for frame in model.posed[model.lens_ids[model.posed] == index]:
            points = model.points[model.tracks.point_ids[model.tracks.in_view(frame)]]
            poses[frame, 2, 3] += (zoom - 1) * np.median(points @ poses[frame, 2, :3] + poses[frame, 2, 3])
        other = adjusted(
            replace(_with_lens(model, index, lens.with_focal(zoom * lens.focal)), poses=poses), 10 * scale, 10
        )
        other = adjusted(other, scale, distortion=any(lens.camera.distortion))
        if cost(other, scale) < (1 + _LEAST_GAIN) * cost(model, scale):
            return False
    return True


def with_focals(model: Sparse, scale: float) -> Sparse:
    """With each focal length that was not given as the frames fix it. Where they cannot, the EXIF's has to do."""
    directions = model.poses[model.posed, 2, :3]
    around = (directions @ directions.T).min() < np.cos(np.radians(_AROUND))
    main = np.bincount(model.lens_ids[model.posed]).argmax()
    for index in model.used_lenses:
        if (lens := model.lenses[index]).source == "camera":
            continue
        free = adjusted(model, scale, 8, [index], any(lens.camera.distortion))
        if lens.source != "focal" or cost(free, scale) < (1 - _LEAST_GAIN / 3) * cost(model, scale):
            free = adjusted(free, scale, 100, [index], any(lens.camera.distortion))
        if lens.source == "focal":
            ratio = free.lenses[index].focal / lens.focal
            if max(ratio, 1 / ratio) > _REFUTED and cost(free, scale) < (1 - _REFUTING_GAIN) * cost(model, scale):
                raise NoAnswer(
                    f"calibration: the frames fit about {ratio:.1f} times the focal length that was given:"
                    " it is wrong, or repeats in the scene misled the matching"
                )
        elif _is_firm(free, index, scale):
            model = _with_lens(free, index, replace(free.lenses[index], source="data"))
        elif lens.source == "data" and (around or index != main):
            model = _with_lens(free, index, replace(free.lenses[index], source="guess"))
        elif lens.source == "data":
            raise NoAnswer(
                "calibration: frames that all look the same way cannot fix the focal length: give --focal or --camera"
            )
    return model
