"""Training on a reconstruction's real tracks, measured on views that it did not train on.

python benchmarks/real_tracks.py DATA [--steps 200] [--seeds 2] [--from-scratch]
"""

import argparse
import shutil
import tempfile
from pathlib import Path

import numpy as np
from objects import FOLDERS

import pointnet_desc as pnd
from pointnet_desc.io.colmap import read_views, write_views


def halves(folder: Path, scratch: Path) -> tuple[Path, Path]:
    """The first half of the views, reconstructed from its frames alone; and the second, with its reference poses."""
    views = read_views(folder / "sparse")
    first, second = views[: len(views) // 2], views[len(views) // 2 :]
    for name, own in (("unposed", first), ("test/images", second)):
        (scratch / name).mkdir(parents=True)
        for view in own:
            shutil.copy(folder / "images" / view.name, scratch / name)
    write_views(scratch / "test" / "sparse", second)
    pnd.reconstruct(scratch / "unposed", scratch / "train", focal=np.diag(first[0].camera.matrix)[:2].mean())
    return scratch / "train", scratch / "test"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--sets", nargs="+", default=["house", "gnome"])
    parser.add_argument("--shares", nargs="+", type=float, default=[0, 0.5])
    parser.add_argument("--steps", type=int, default=200)
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--from-scratch", action="store_true", help="in place of fine-tuning the shipped model")
    options = parser.parse_args()
    for name in options.sets:
        with tempfile.TemporaryDirectory() as temporary:
            folder, scratch, models = options.data / FOLDERS[name], Path(temporary), ["thermal"]
            training, test = halves(folder, scratch)
            for share in options.shares:
                (config := scratch / "config.yaml").write_text(f"base: thermal\npairs: {{track_share: {share}}}\n")
                for seed in range(options.seeds):
                    out, init = scratch / f"share-{share}-seed-{seed}", None if options.from_scratch else "thermal"
                    models.append(
                        pnd.train(training, out, config=config, init=init, steps=options.steps, seed=seed).model
                    )
            masks = folder / "masks" if (folder / "masks").is_dir() else None
            metrics = pnd.evaluate(test, scratch / "report", models, baselines=[], masks=masks)
        print(f"{name}: {metrics['data']['view_pairs']} pairs of views")
        for label, own in metrics["models"].items():
            print(
                f"  {label}: 1 - AP {1 - own['patches']['average_precision']:.2%},"
                f" precision {own['upright']['precision']:.1%},"
                f" {own['upright']['correct_matches']:.0f} correct matches, pose AUC {own['upright']['auc']:.1%}",
                flush=True,
            )


if __name__ == "__main__":
    main()
