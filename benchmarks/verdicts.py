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


def embedded_photo(path: Path) -> np.ndarray | None:
    """The visible-light photograph that a FLIR camera stores beside its thermal frame."""
    with Image.open(path) as image:
        record = b"".join(data[8:] for _, data in image.applist if data.startswith(b"FLIR"))
    start = record.find(b"\xff\xd8\xff")
    return None if start < 0 else np.array(Image.open(io.BytesIO(record[start:])).convert("L"))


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

    for path in sorted((data / "files" / "thermal").glob("flir-[0-9]*.jpg")):
        if (photo := embedded_photo(path)) is not None:
            frame = pnd.read_image(data / "thermal/train/handheld" / f"{path.stem[-2:]}.png")
            # The photograph's field is wider, by a factor that is not known here, so several are tried.
            scales = (zoom * len(frame) / len(photo) for zoom in (1, 1.4, 2))
            photos = [cv2.resize(photo, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA) for scale in scales]
            print(f"{path.name}, thermal to visible:", [len(pnd.match(frame, one, model).points0) for one in photos])


if __name__ == "__main__":
    main()
