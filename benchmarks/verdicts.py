"""How often `match` answers: on overlapping views, on unrelated frames, and between thermal and visible light.

python benchmarks/verdicts.py DATA
"""

import io
import sys
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

import pointnet_desc as pnd
from pointnet_desc.core.geometry import epipolar_errors
from pointnet_desc.io.folders import list_images, read_posed


def thermal_against_visible(path: Path) -> None:
    """A FLIR AX8 stores a visible-light photograph, in a black surround, beside its raw plane."""
    with Image.open(path) as image:
        record = b"".join(data[8:] for _, data in image.applist if data.startswith(b"FLIR"))
    photo = Image.open(io.BytesIO(record[record.index(b"\xff\xd8\xff") :]))
    thermal, visible = pnd.read_image(path), np.array(photo.convert("L"))
    left, top, width, height = cv2.boundingRect((visible > 30).astype(np.uint8))
    visible = visible[top : top + height, left : left + width]
    for size in ((80, 60), (160, 120), (320, 240)):
        pair = cv2.resize(thermal, size), cv2.resize(visible, size, interpolation=cv2.INTER_AREA)
        print(f"thermal to visible, at {size}: {pnd.match(*pair).reason or 'answered'}")


def main() -> None:
    data, model, random = Path(sys.argv[1]), pnd.load("thermal"), np.random.default_rng(0)
    for name in ("thermal/house", "thermal/gnome", "photos/temple"):
        scene, shares = read_posed(data / name), []
        pairs = scene.pairs or [(index, index + 1) for index in range(len(scene.views) - 1)]
        for a, b in pairs:
            result = pnd.match(scene.images[a], scene.images[b], model)
            if not result.reason:
                errors = epipolar_errors(scene.views[a], scene.views[b], result.points0, result.points1)
                shares.append(np.mean(errors < 4))
        wrong = np.sum(np.array(shares) < 0.5)
        print(f"{name}: {len(shares)} of {len(pairs)} answered; in {wrong}, most matches are over 4 px off", flush=True)

    folders = ("house", "gnome", "train/aerial", "train/street", "train/handheld")
    groups, accepted = [list_images(data / "thermal" / folder) for folder in folders], 0
    for _ in range(200):
        a, b = (random.choice(groups[group]) for group in random.choice(len(groups), 2, replace=False))
        accepted += not pnd.match(a, b, model).reason
    print(f"unrelated: {accepted} of 200 answered")

    thermal_against_visible(data / "files" / "thermal" / "flir-ax8.jpg")


if __name__ == "__main__":
    main()
