"""Queries here are drawn by OpenCV's homographies, so that they share no convention with the renderer."""

import cv2
import numpy as np
import pytest
from conftest import make_frame, random_motion, save_png

import pointnet_desc as pnd
from pointnet_desc.core.frames import to_bytes
from pointnet_desc.core.geometry import centre, centred_camera, project
from pointnet_desc.core.meshes import MeshPart
from pointnet_desc.core.records import View
from pointnet_desc.core.rigid import move, rigid, rotation_angle
from pointnet_desc.core.viewpoints import looking_at, unit
from pointnet_desc.io.meshes import read_mesh
from pointnet_desc.synthetic.meshes import generate_mesh
from pointnet_desc.synthetic.render import Renderer

trimesh = pytest.importorskip("trimesh", reason="needs the mesh extra")
SIDE, MIDDLE = 160, np.array([10.0, -20, 5])
# Each face's corners, from its texture's top left, clockwise on the image.
SQUARE = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]])
FACES = [
    np.roll(np.insert(SQUARE, 0, side, 1), axis, 1) * [1, 0.8, 0.6] + MIDDLE for axis in range(3) for side in (-1, 1)
]
TEXTURES = [make_frame(3000 + index, SIDE) for index in range(6)]


def save_box(folder):
    """An OBJ with a 16-bit texture for each face."""
    lines = ["mtllib box.mtl", "vt 0 1", "vt 1 1", "vt 1 0", "vt 0 0"]
    for index, (corners, texture) in enumerate(zip(FACES, TEXTURES, strict=True)):
        save_png(folder / f"{index}.png", texture)
        lines += [f"v {x} {y} {z}" for x, y, z in corners]
        lines += [f"usemtl m{index}", "f " + " ".join(f"{4 * index + corner}/{corner}" for corner in (1, 2, 3, 4))]
    (folder / "box.mtl").write_text("".join(f"newmtl m{index}\nmap_Kd {index}.png\n" for index in range(6)))
    (folder / "box.obj").write_text("\n".join(lines) + "\n")
    return folder / "box.obj"


def photograph(seed):
    view = View(
        "",
        centred_camera((300, 400), 600),
        rigid(random_motion(seed)[:3, :3], np.array([0.3, 0, 7])) @ rigid(np.eye(3), -MIDDLE),
    )
    frame = make_frame(seed, 400)[:300].copy()
    for corners, texture in zip(FACES, TEXTURES, strict=True):
        if (corners.mean(0) - MIDDLE) @ (centre(view) - corners.mean(0)) > 0:
            texels, pixels = np.float32((SQUARE + 1) * SIDE / 2 - 0.5), np.float32(project(view, corners))
            warp = cv2.getPerspectiveTransform(texels, pixels)
            covered = cv2.warpPerspective(np.ones_like(texture), warp, (400, 300)) > 0.5
            frame[covered] = cv2.warpPerspective(texture, warp, (400, 300), borderMode=cv2.BORDER_REPLICATE)[covered]
    return frame, view


@pytest.fixture(scope="module")
def box(tmp_path_factory):
    return save_box(tmp_path_factory.mktemp("box"))


def test_a_box_is_located_in_clutter_from_any_side(box, cli, tmp_path):
    assert cli("codebook", box, "--out", tmp_path / "box", "--views", 92, "--pixels", 260)[0] == 0
    library = pnd.load_library(tmp_path / "box")
    assert np.abs(np.abs((library["box"].points - MIDDLE) / [1, 0.8, 0.6]).max(1) - 1).max() < 0.02
    results = [
        (pnd.locate(frame, library, camera=view.camera.matrix), view) for frame, view in map(photograph, range(10))
    ]
    reasons = [result.reason for result, _ in results if result.reason]
    assert len(reasons) <= 1 and all("ambiguous" in reason for reason in reasons)  # One of the views fixes it poorly.
    for found, view in ((result.objects[0], view) for result, view in results if result.objects):
        assert rotation_angle(found.camera_from_object, view.camera_from_world) < 1.5
        assert np.linalg.norm(move(found.camera_from_object - view.camera_from_world, MIDDLE[None])) < 0.07
    assert not pnd.locate(make_frame(1, 400), library).objects


def test_what_lies_behind_is_not_visible(box):
    view = View("", centred_camera((200, 200), 300), looking_at(MIDDLE + np.array([6, 0, 0]), MIDDLE, np.eye(3)[2]))
    render = Renderer(read_mesh(box)).render(view, np.random.default_rng(0))
    rows, pixels = render.visible(np.array([corners.mean(0) for corners in FACES]))
    assert rows.tolist() == [1]
    np.testing.assert_allclose(render.back_project(pixels)[0], FACES[1].mean(0), atol=1e-4)


@pytest.mark.parametrize("name", ["a.glb", "a.obj", "a.ply"])
def test_other_formats_render_alike(name, tmp_path):
    from PIL import Image

    part = generate_mesh(0)
    texture = to_bytes(cv2.GaussianBlur(part.texture, (0, 0), 6))
    visual = trimesh.visual.TextureVisuals(part.paint, image=Image.fromarray(texture).convert("RGB"))
    trimesh.Trimesh(part.vertices, part.faces, visual=visual.to_color() if name == "a.ply" else visual).export(
        tmp_path / name
    )
    expected, found = (
        Renderer(parts).from_direction(unit(np.ones(3)), 150, np.random.default_rng(0))
        for parts in (
            [MeshPart(part.vertices, part.faces, part.paint, np.float32(texture))],
            read_mesh(tmp_path / name),
        )
    )
    found = Renderer(read_mesh(tmp_path / name)).render(expected.view, np.random.default_rng(0))
    assert np.corrcoef(expected.image[expected.interior()], found.image[expected.interior()][:, 0])[0, 1] > 0.95


def test_a_mesh_serves_clouds_by_its_shape(tmp_path):
    part, motion = generate_mesh(1), random_motion(1)
    mesh = trimesh.Trimesh(part.vertices, part.faces)
    mesh.export(tmp_path / "a.stl")
    book = pnd.codebook(tmp_path / "a.stl", tmp_path / "book", "scan", views=4)
    points = mesh.subdivide().vertices
    (found,) = pnd.locate(move(motion, points[points[:, 0] > -0.1]), book).objects
    assert rotation_angle(found.camera_from_object, motion) < 1


def test_train_takes_a_mesh(box, tmp_path, monkeypatch):
    monkeypatch.setattr("pointnet_desc.commands.material._RENDERS", 12)
    monkeypatch.setattr("pointnet_desc.commands.material._HELD_RENDERS", 2)
    scores = pnd.train(box, tmp_path, steps=25).scores
    assert scores["after"]["average_precision"] > scores["before"]["average_precision"]


def test_bad_meshes_get_one_line(refused, cli, tmp_path):
    box, out = save_box(tmp_path), ("--out", tmp_path / "book")
    assert "pixels to a textured mesh" in refused("codebook", box, "--voxel-size", 1, *out)
    (tmp_path / "bad.glb").write_bytes(b"glTF" + bytes(99))
    assert "damaged" in refused("codebook", tmp_path / "bad.glb", *out)
    (tmp_path / "empty.obj").write_text("v 0 0 0\n")
    assert "no faces" in refused("codebook", tmp_path / "empty.obj", *out)
    for index in range(6):
        save_png(tmp_path / f"{index}.png", np.full((32, 32), 5))
    code, _, err = cli("codebook", box, "--views", 12, "--pixels", 100, *out)
    assert code == 1 and "too plain" in err
    (tmp_path / "box.mtl").unlink()
    assert "missing" in refused("codebook", box, *out)
