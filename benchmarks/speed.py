"""Milliseconds to extract and to match, beside the peers; training throughput; and whole commands.

python benchmarks/speed.py DATA [--device cuda]
"""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import cv2
import numpy as np

import pointnet_desc as pnd
from pointnet_desc.core.frames import to_bytes
from pointnet_desc.io.folders import list_images
from pointnet_desc.training.config import load_config


def median_ms(jobs: list[Callable[[], object]]) -> float:
    seconds = []
    for job in [jobs[0], *jobs]:
        start = time.perf_counter()
        job()
        seconds.append(time.perf_counter() - start)
    return 1000 * float(np.median(seconds[1:]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()
    paths = list_images(options.data / "thermal" / "house")[:20]
    frames = [pnd.read_image(path) for path in paths]
    sizes = {
        "160x128": [cv2.resize(frame, (160, 128), interpolation=cv2.INTER_AREA) for frame in frames],
        "640x512": frames,
        "1920x1536": [np.block([frames[row : row + 3] for row in (start, 8, 14)]) for start in range(3)],
    }
    models = {
        "thermal": pnd.load("thermal", options.device),
        "thermal, fp32": pnd.load("thermal", options.device, "fp32"),
        "sift": pnd.load("sift"),
        **{
            name: pnd.load(options.data / "peers" / f"{name}.safetensors", options.device)
            for name in ("xfeat", "aliked-n16")
        },
    }
    print(f"| Model | {' | '.join(sizes)} | Match two 640x512 frames |")
    for name, model in models.items():
        times = [median_ms([partial(model.extract, image) for image in images]) for images in sizes.values()]
        features = [model.extract(frame) for frame in frames[:10]]
        times.append(median_ms([partial(model.match, *features[index : index + 2]) for index in range(9)]))
        print(f"| {name} | {' | '.join(f'{value:.1f}' for value in times)} |", flush=True)
    for threshold in (0.002, 0.04):
        sift, stretched = cv2.SIFT.create(2048, contrastThreshold=threshold), list(map(to_bytes, frames))
        milliseconds = median_ms([partial(sift.detectAndCompute, image, None) for image in stretched])
        count = np.mean([len(sift.detect(image)) for image in stretched])
        print(f"OpenCV's SIFT alone, contrast threshold {threshold}: {milliseconds:.1f} ms for {count:.0f} points")

    with tempfile.TemporaryDirectory() as out:
        scores = pnd.train(options.data / "thermal" / "train", out, steps=200, device=options.device).scores
    pairs = load_config("thermal").pairs
    patches = pairs.frames * (2 * pairs.points + int(pairs.decoy_share * pairs.points))
    print(f"training: {patches * scores['steps'] / scores['seconds']:.0f} patches a second")

    in_python = median_ms([partial(pnd.match, *paths[:2], device=options.device)] * 3)
    print(f"pnd.match, from two files: {in_python:.0f} ms")
    for arguments in (["--help"], ["match", *paths[:2], "--device", options.device]):
        run = partial(
            subprocess.run, [sys.executable, "-m", "pointnet_desc", *arguments], check=True, capture_output=True
        )
        print(f"pointnet-desc {arguments[0]}: {median_ms([run] * 3):.0f} ms")


if __name__ == "__main__":
    main()
