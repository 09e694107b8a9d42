"""What each training choice adds, at an equal time budget.

python benchmarks/ablations.py DATA [--minutes M] [--seeds N] [--only NAME ...]
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np

import pointnet_desc as pnd
from pointnet_desc.commands.evaluate_images import read_truth
from pointnet_desc.evaluation.images import describe_tracks, patch_pairs
from pointnet_desc.evaluation.patches import by_distance
from pointnet_desc.io.configs import write_config

VARIANTS = {
    "reconstruction-0": {"fit": {"reconstruction_weight": 0}},
    "reconstruction-0.1": {"fit": {"reconstruction_weight": 0.1}},
    "reconstruction-3": {"fit": {"reconstruction_weight": 3}},
    "adversarial": {"fit": {"reconstruction_weight": 0.1, "adversarial_step": 0.3}},
    "cae-16": {"base": "cae-16"},
    "cae-32": {"base": "cae-32"},
    "cae": {"base": "cae"},
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--minutes", type=float, default=0.6)
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--only", nargs="+", choices=VARIANTS, default=VARIANTS)
    options = parser.parse_args()
    thermal = options.data / "thermal"
    truths = [read_truth(thermal / name, None, seed=0) for name in ("house", "gnome")]
    print("| Variant | Steps | 1 - AP %, held-out warps | House | Gnome |")
    for name in options.only:
        rows = []
        for seed in range(options.seeds):
            with tempfile.TemporaryDirectory() as out:
                config = Path(out) / "variant.yaml"
                write_config(config, {"base": "thermal"} | VARIANTS[name])
                result = pnd.train(thermal / "train", out, config=config, minutes=options.minutes, seed=seed)
                model = pnd.load(result.model)
            posed = [by_distance(describe_tracks(model, truth), patch_pairs(truth, 0)).summary() for truth in truths]
            misses = [100 - 100 * scores["average_precision"] for scores in (result.scores["after"], *posed)]
            rows.append([result.scores["steps"], *misses])
        steps, *columns = np.transpose(rows)
        cells = [", ".join(f"{value:.2f}" for value in column) for column in columns]
        print(f"| {name} | {steps.mean():.0f} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
