"""Kills `train`, `codebook` and `reconstruct` at random moments, and opens every file that they leave.

python benchmarks/kills.py [--kills 20]
"""

import argparse
import json
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import h5py
import numpy as np

import pointnet_desc as pnd
from pointnet_desc.io.folders import find_files, write_posed
from pointnet_desc.io.tensors import read_stored
from pointnet_desc.structure.colmap import pycolmap
from pointnet_desc.synthetic.yard import generate_yard
from pointnet_desc.training.config import load_config
from pointnet_desc.training.fit import check_checkpoint


def check(path: Path) -> None:
    """Raises an error if the file is damaged. TensorBoard's logs are appended to, and may end early."""
    readers = {".safetensors": read_stored, ".ckpt": check_checkpoint, ".yaml": load_config, ".ply": pnd.read_cloud}
    readers |= {
        ".png": pnd.read_image,
        ".json": lambda own: json.loads(own.read_text()),
        ".h5": lambda own: h5py.File(own).close(),
    }
    if path.suffix in readers and path.parent.name != "logs":
        readers[path.suffix](path)
    elif path.name == "images.bin":
        pycolmap.Reconstruction().read_binary(path.parent), pycolmap.Reconstruction().read_text(path.parent)
    elif path.suffix == ".db":
        with closing(sqlite3.connect(f"file:{path}?immutable=1", uri=True)) as database:
            assert database.execute("pragma integrity_check").fetchall() == [("ok",)], path
            assert database.execute("select count(*) from two_view_geometries").fetchone()[0], path
    elif path.suffix == ".html":
        assert path.read_text().rstrip().endswith("</html>"), path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=20, help="of each command")
    kills, random = parser.parse_args().kills, np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as name:
        write_posed(data := Path(name, "data"), generate_yard(0, 7, (192, 240)))
        (config := Path(name, "config.yaml")).write_text("base: cae\nfit: {steps: 60, epoch_steps: 3}")
        commands = {
            "train": ["--config", config, "--out", Path(name, "train")],
            "codebook": ["--views", "1", "--out", Path(name, "codebook", "book.safetensors")],
            "reconstruct": ["--focal", "264", "--dense", "--out", Path(name, "reconstruct")],
        }
        for command, options in commands.items():
            line, start = (
                [sys.executable, "-m", "pointnet_desc", command, data, *options, "--overwrite"],
                time.perf_counter(),
            )
            subprocess.run(line, check=True, capture_output=True)
            seconds, out, killed = time.perf_counter() - start, Path(name, command), 0
            earlier = {path for path in find_files(out) if path.suffix != ".ckpt" and path.parent.name != "logs"}
            while killed < kills:
                try:  # From 40% of the run on, since before that it is still importing.
                    subprocess.run(line, check=True, capture_output=True, timeout=random.uniform(0.4, 1) * seconds)
                except subprocess.TimeoutExpired:
                    killed += 1
                assert earlier <= set(find_files(out)), "an earlier result is gone"
                for path in find_files(out):
                    check(path)
            print(
                f"{command}: {killed} kills over earlier results, and all {len(earlier)} files whole after each",
                flush=True,
            )


if __name__ == "__main__":
    main()
