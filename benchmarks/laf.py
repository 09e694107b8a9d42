"""Our descriptor and kornia's SIFT in kornia's LAFDescriptor, on the patch pairs of `evaluate`, at several scales.

python benchmarks/laf.py DATA/thermal/house
"""

import sys
from pathlib import Path

import numpy as np
import torch
from kornia.feature import LAFDescriptor, SIFTDescriptor, laf_from_center_scale_ori

import pointnet_desc as pnd
from pointnet_desc.commands.evaluate_images import read_truth
from pointnet_desc.core.frames import as_frame
from pointnet_desc.evaluation.images import patch_pairs
from pointnet_desc.evaluation.patches import by_distance
from pointnet_desc.patches.prepare import stretch


@torch.inference_mode()
def main() -> None:
    truth = read_truth(Path(sys.argv[1]), None, seed=0)
    pairs, tracks = patch_pairs(truth, seed=0), truth.tracks
    contenders = {
        "thermal": (pnd.laf_descriptor("thermal"), (32.0, 48.0)),
        "SIFTDescriptor": (LAFDescriptor(SIFTDescriptor(41), 41), (16.0, 24.0, 32.0)),
    }
    for name, (describer, scales) in contenders.items():
        for scale in scales:
            descriptors = np.empty((len(tracks.positions), 128), np.float32)
            for view_id in np.unique(tracks.view_ids):
                rows = tracks.in_view(view_id)
                centres = torch.tensor(tracks.positions[rows], dtype=torch.float32)[None]
                frames = laf_from_center_scale_ori(centres, torch.full((1, len(rows), 1, 1), scale))
                image = stretch(torch.from_numpy(as_frame(truth.images[view_id]))[None, None])
                descriptors[rows] = describer(image, frames)[0].numpy()
            scores = by_distance(descriptors, pairs).summary()
            print(f"{name}, scale {scale:g}: 1 - AP {1 - scores['average_precision']:.2%}, FPR95 {scores['fpr95']:.2%}")


if __name__ == "__main__":
    main()
