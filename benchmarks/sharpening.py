"""The two-view poses of `evaluate`, from matches as they are detected and as `match` sharpens them.

python benchmarks/sharpening.py DATA
"""

import sys
from pathlib import Path

import numpy as np
from timing import print_heading, print_row

import pointnet_desc as pnd
from pointnet_desc.commands.evaluate_images import read_truth
from pointnet_desc.core.frames import as_frame
from pointnet_desc.core.metrics import error_auc
from pointnet_desc.evaluation.images import extract_all
from pointnet_desc.pipeline.sharpen import sharpened


def main() -> None:
    data = Path(sys.argv[1])
    print_heading("Set", "Model", "Failed pairs", "Sharpened", "Pose AUC", "Sharpened")
    for name, masks in (("gnome", data / "thermal/gnome/masks"), ("house", None)):
        truth = read_truth(data / "thermal" / name, masks, seed=0)
        for source in ("thermal", data / "peers/aliked-n16.safetensors", data / "peers/xfeat.safetensors", "sift"):
            model, errors = pnd.load(source), []
            features = extract_all(model, truth)[0]
            for a, b in truth.pairs:
                first, second = model.match(features[a], features[b]).points(features[a], features[b])
                moved = sharpened((as_frame(truth.images[a]), as_frame(truth.images[b])), first, second)
                errors.append([truth.error(a, b, first, points, seed=0) for points in (second, moved)])
            columns, limit = np.transpose(errors), truth.error_limit
            shares = *np.mean(columns > limit, 1), *(error_auc(column, limit) for column in columns)
            print_row(name, f"`{Path(source).stem}`", *(f"{100 * share:.1f}" for share in shares))


if __name__ == "__main__":
    main()
