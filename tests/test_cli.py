import json
import shutil
import subprocess
import sys
import zipfile

import numpy as np
import onnxruntime
import pytest
from conftest import ROOT, make_frame, save_png

import pointnet_desc as pnd
from pointnet_desc.commands import export


@pytest.mark.parametrize("command", ["train", "codebook", "evaluate", "reconstruct"])
def test_missing_and_empty_folders(refused, tmp_path, command):
    assert "no such folder" in refused(command, tmp_path / "gone", "--out", tmp_path / "out")
    assert str(tmp_path) in refused(command, tmp_path, "--out", tmp_path / "out")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("command", ["train", "codebook", "evaluate", "reconstruct"])
@pytest.mark.parametrize("keep", [10, 3000, -20])
def test_an_unreadable_file_is_named(refused, posed, tmp_path, command, keep):
    damaged = shutil.copytree(posed, tmp_path / "data") / "images" / "02.png"
    damaged.write_bytes(damaged.read_bytes()[:keep])
    assert "02.png" in refused(command, tmp_path / "data", "--out", tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("base: thermal\nfit: {learning_rat: 1}", "fit.learning_rat: unknown key"),
        ("base: thermal\npairs: {views: {sensor: {strips: 1}}}", "strips: unknown key"),
        ("base: thermal\nfit: {steps: -3}", "fit.steps"),
        ("base: thermal\nfit: {steps: 1}\nfit: {weight_decay: 0}", "fit stands twice"),
        ("base: thermal\nnetwork: {rings: 4}", "does not fit"),
        ("base: config.yaml", "own base"),
        ("fit: [", "not valid YAML"),
        ("", "expected keys"),
    ],
)
def test_a_wrong_config(refused, frames, tmp_path, text, cause):
    (tmp_path / "config.yaml").write_text(text)
    assert cause in refused("train", frames, "--out", tmp_path / "out", "--config", tmp_path / "config.yaml")


def test_wrong_options(refused, frames, posed, tmp_path):
    train = ("train", frames, "--out", tmp_path)
    assert "minutes" in refused(*train, "--minutes", "0")
    assert "thermal" in refused(*train, "--config", "thermo")
    assert "tpu" in refused(*train, "--device", "tpu")
    assert "cuda:99" in refused(*train, "--device", "cuda:99")
    assert "sift" in refused(*train, "--init", "sift")
    assert "--epochs" in refused(*train, "--epochs", "3")
    assert "thermal" in refused("evaluate", posed, "--out", tmp_path, "--model", "thermo")
    assert "no poses" in refused("codebook", posed, "--out", tmp_path / "book", "--focal", 300)
    assert "gone.png" in refused("match", tmp_path / "gone.png", frames / "0.png")


def test_one_frame_is_too_little(refused, tmp_path):
    save_png(tmp_path / "only.png", make_frame(0))
    assert "too little data" in refused("train", tmp_path, "--out", tmp_path / "out")


def test_tiny_frames_are_too_little(refused, tmp_path):
    for index in range(4):
        save_png(tmp_path / f"{index}.png", make_frame(index)[:16, :16])
    assert "too small" in refused("train", tmp_path, "--out", tmp_path / "out")


def test_intrinsics_for_another_size(refused, posed, tmp_path):
    save_png(shutil.copytree(posed, tmp_path / "data") / "images" / "01.png", make_frame(0, 100))
    assert "100x100, but its camera is 240x192" in refused("codebook", tmp_path / "data", "--out", tmp_path / "book")


def test_earlier_results_are_kept(refused, frames, posed, tmp_path):
    for name in ("model.safetensors", "report.html", "book", "matches.png"):
        (tmp_path / name).write_text("precious")
    for arguments in (
        ("train", frames, "--out", tmp_path),
        ("train", frames, "--out", tmp_path, "--resume"),
        ("evaluate", posed, "--out", tmp_path),
        ("demo", "--out", tmp_path),
        ("codebook", posed, "--out", tmp_path / "book"),
        ("match", frames / "0.png", frames / "0.png", "--out", tmp_path),
        ("export", "thermal", "--onnx", tmp_path / "book"),
    ):
        assert "--overwrite" in refused(*arguments)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["precious"] * 4


@pytest.mark.parametrize("name", ["thermal", "cae"])
def test_onnx_gives_the_descriptors_of_extract(cli, name, tmp_path):
    assert cli("export", name, "--onnx", tmp_path / "model.onnx")[0] == 0
    assert b"pointnet_desc/" not in (tmp_path / "model.onnx").read_bytes()
    session, model = onnxruntime.InferenceSession(tmp_path / "model.onnx"), pnd.load(name, "cpu", "fp32")
    for height, width, count in ((301, 222, 500), (120, 160, 1), (17, 31, 3)):
        frame = make_frame(3, 320)[:height, :width]
        features = model.extract(frame, max_points=count)
        (found,) = session.run(["descriptors"], {"frame": frame, "keypoints": features.points.astype(np.float32)})
        np.testing.assert_allclose(found, features.descriptors, atol=1e-3)


def test_an_export_that_disagrees_is_not_written(tmp_path, monkeypatch):
    to_onnx = export._to_onnx

    def of_other_weights(model):
        model.weights["encoder.0.bias"] += 0.5
        return to_onnx(model)

    monkeypatch.setattr(export, "_to_onnx", of_other_weights)
    with pytest.raises(pnd.NoAnswer, match="differ"):
        pnd.export("cae", tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())


def test_heavy_imports_are_late(frames):
    script = f"""
import sys
from pointnet_desc.cli import main
assert "torch" not in sys.modules
assert main(["match", {str(frames / "0.png")!r}, {str(frames / "0.png")!r}]) == 0
assert not {{"lightning", "kornia", "matplotlib"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_the_wheel_runs_the_demo_outside_the_checkout(tmp_path):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path)
    script = """
import pathlib, pointnet_desc as pnd
from pointnet_desc.cli import main
assert pathlib.Path(pnd.__file__).is_relative_to(pathlib.Path.cwd())
assert pnd.load("thermal").size == 128
raise SystemExit(main(["demo", "--out", "demo", "--steps", "20"]))
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    out = tmp_path / "demo"
    assert "Synthetic" in (out / "report.html").read_text()
    assert json.loads((out / "metrics.json").read_text())["models"]["model"]["patches"]["average_precision"] > 0.8
    assert (
        pnd.load_codebook(out / "codebook.safetensors").model.model_id == pnd.load(out / "model.safetensors").model_id
    )
