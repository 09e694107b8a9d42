"""`locate` with codebooks of textured meshes and of clouds. It needs the mesh extra.

python benchmarks/locate_shapes.py DATA
"""

import argparse
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
import trimesh
from locate import error, summary
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

import pointnet_desc as pnd
from pointnet_desc.core.geometry import centred_camera, unproject
from pointnet_desc.core.meshes import MeshPart, sample_surface
from pointnet_desc.core.records import View
from pointnet_desc.core.rigid import move, rigid, rotation_angle
from pointnet_desc.core.viewpoints import looking_at, unit
from pointnet_desc.io.meshes import read_mesh
from pointnet_desc.pipeline.enrich import degraded
from pointnet_desc.synthetic.meshes import generate_mesh
from pointnet_desc.synthetic.render import PIXELS, Renderer
from pointnet_desc.tasks import codebook_cloud, codebook_mesh

UP = np.array([0, 0, 1.0])


def textured_meshes(model_name: str) -> None:
    """Queries come from random directions, distances and rolls, at 130 to 1,000 px across."""
    model, errors, random = pnd.load(model_name, "cpu"), [], np.random.default_rng(0)
    for seed in (11, 12, 13):
        renderer = Renderer([generate_mesh(seed)])
        book = codebook_mesh.build_codebook(renderer, model, codebook_mesh.VIEWS, PIXELS, None, 0, torch.device("cpu"))
        library = pnd.load_library(book)
        for pixels in np.geomspace(130, 1000, 30):
            view = renderer.from_direction(unit(random.normal(size=3)), pixels, random).view
            roll = rigid(Rotation.from_rotvec(random.uniform(0, 2 * np.pi) * UP).as_matrix(), np.zeros(3))
            view = replace(view, camera_from_world=roll @ view.camera_from_world)
            frame = degraded(renderer.render(view, random).image, random)
            errors.append(error(pnd.locate(frame, library, camera=view.camera), view))
    print(f"textured meshes, {model_name}: {len(errors)} queries, {summary(errors)}", flush=True)


def milk(clouds: Path, model) -> None:
    carton, scene = (pnd.read_cloud(clouds / name) for name in ("milk.pcd", "milk_cartoon_all_small_clorox.pcd"))
    library = pnd.load_library(codebook_cloud.build_codebook(carton, model, None, codebook_cloud.VIEWS, None, 0))
    gaps, seconds = [], []
    for rotation in Rotation.random(10, 0).as_matrix():
        turned, start = scene @ rotation.T, time.perf_counter()
        found = pnd.locate(turned, library).objects
        seconds.append(time.perf_counter() - start)
        gaps += [KDTree(turned).query(move(one.camera_from_object, carton))[0].mean() for one in found]
    print(f"milk: found in {len(gaps)} of 10 rotations, {np.median(seconds):.1f} s each; gap {1000 * max(gaps):.2f} mm")


def table_scan(things: dict[str, MeshPart], random: np.random.Generator) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """One depth frame, with 1 mm of noise, of things that lie close together on a table; and their poses."""
    parts, poses = [MeshPart(np.array([[-2.0, -2, 0], [2, -2, 0], [0, 3, 0]]), np.array([[0, 1, 2]]))], {}
    for place, name in enumerate(random.permutation(list(things))):
        rotation = Rotation.random(None, random).as_matrix()
        height = -(things[name].vertices @ rotation[2]).min()
        poses[name] = rigid(rotation, np.array([0.19 * (place % 3 - 1), 0.2 * (place // 3 - 0.5), height]))
        parts.append(replace(things[name], vertices=move(poses[name], things[name].vertices)))
    stand = 0.8 * unit(random.normal(size=3) * [1, 1, 0]) + random.uniform(0.4, 0.9) * UP
    view = View("", centred_camera((360, 480), 525), looking_at(stand, 0.08 * UP, -UP))
    depths = Renderer(parts).render(view, random).depths
    near = depths < 1.6
    points = unproject(view, np.argwhere(near)[:, ::-1], depths[near] + random.normal(0, 0.001, near.sum()))
    return move(view.camera_from_world, points), {name: view.camera_from_world @ pose for name, pose in poses.items()}


def tables(clouds: Path, model) -> None:
    known = {name: read_mesh(clouds / f"{name}.ply")[0] for name in ("horse", "parasaurolophus_6700")}
    known |= {f"lump {seed}": generate_mesh(seed) for seed in (21, 22, 23)}
    for name, part in known.items():
        low, high = part.vertices.min(0), part.vertices.max(0)
        known[name] = MeshPart((part.vertices - (low + high) / 2) * 0.25 / (high - low).max(), part.faces)
    others = {"box": trimesh.creation.box([0.08, 0.12, 0.18]), "can": trimesh.creation.cylinder(0.04, 0.2)}
    others = {name: MeshPart(mesh.vertices, mesh.faces) for name, mesh in others.items()}
    build = codebook_cloud.build_codebook
    library = pnd.load_library(
        {
            name: build(sample_surface([part], 0), model, None, codebook_cloud.VIEWS, None, 0)
            for name, part in known.items()
        }
    )
    random, right, wrong = np.random.default_rng(0), 0, 0
    for index in range(20):
        present = {name: part for row, (name, part) in enumerate(known.items()) if row != index % len(known)}
        cloud, poses = table_scan(present | others, random)
        for found in pnd.locate(cloud, library).objects:
            is_right = found.name in poses and rotation_angle(found.camera_from_object, poses[found.name]) < 2
            right, wrong = right + is_right, wrong + (not is_right)
    print(f"tables: {right} of 80 objects within 2 degrees; {wrong} wrong poses or absent objects", flush=True)


def rooms(folder: Path, model) -> None:
    scenes = [paths for scene in sorted(folder.iterdir()) if (paths := sorted(scene.glob("cloud_bin_*.ply")))]
    build, found, tried = codebook_cloud.build_codebook, 0, 0
    for own, paths in enumerate(scenes):
        books = [build(pnd.read_cloud(paths[row]), model, 0.04, codebook_cloud.VIEWS, None, 0) for row in (5, 14, 25)]
        queries = [path for other, files in enumerate(scenes) if other != own for path in files[2::5][:6]]
        found += sum(len(result.objects) for result in pnd.locate(queries, books))
        tried += len(books) * len(queries)
    print(f"a room's fragment in another room's: found {found} times of {tried}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    data, scan = parser.parse_args().data, pnd.load("scan", "cpu")
    for model in ("thermal", "sift"):
        textured_meshes(model)
    milk(data / "files" / "clouds", scan)
    tables(data / "files" / "clouds", scan)
    rooms(data / "3dmatch", scan)


if __name__ == "__main__":
    main()
