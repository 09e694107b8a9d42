import io
import struct

import imagecodecs
import laspy
import numpy as np
import pytest
from conftest import save_depth, save_ply, save_png
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.spatial.transform import Rotation

import pointnet_desc as pnd
from pointnet_desc.io.cloud_records import decode_ply, encode_ply
from pointnet_desc.io.depth import read_sequences
from pointnet_desc.io.kinds import kind_of
from pointnet_desc.synthetic.rooms import generate_scans

POINTS = np.random.default_rng(0).uniform(-50, 50, (40, 3)).round(3) + np.array([500000, 5400000, 300])


def lines(template, points=POINTS):
    return "".join(template.format(*(f"{value:.3f}" for value in point), index=i) for i, point in enumerate(points))


def ply(encoding, body):
    properties = "property uchar red\n" + "".join(f"property double {axis}\n" for axis in "xyz")
    faces = "element face 2\nproperty list uchar int vertex_indices\n"
    return f"ply\nformat {encoding} 1.0\nelement vertex 40\n{properties}{faces}end_header\n".encode() + body


def pcd(encoding, body):
    header = "# .PCD v0.7\nFIELDS n x y z\nSIZE 4 8 8 8\nTYPE F F F F\nCOUNT 2 1 1 1\nWIDTH 40\nHEIGHT 1\nPOINTS 40\n"
    return f"{header}DATA {encoding}\n".encode() + body


def las(compressed):
    header, data = laspy.LasHeader(point_format=0), io.BytesIO()
    header.offsets, header.scales = POINTS[0].round(), np.full(3, 0.001)
    cloud = laspy.LasData(header)
    cloud.x, cloud.y, cloud.z = POINTS.T
    cloud.write(data, do_compress=compressed)
    return data.getvalue()


PACKED = imagecodecs.lzf_encode(bytes(320) + POINTS.T.tobytes())
FACES = 2 * struct.pack(">B3i", 3, 0, 1, 2)
COUNTED = {
    "text.ply": ply("ascii", (lines("7 {} {} {}\n") + 2 * "3 0 1 2\n").encode()),
    "windows.ply": ply("ascii", (lines("7 {} {} {}\n") + 2 * "3 0 1 2\n").encode()).replace(b"\n", b"\r\n"),
    "big.PLY": ply("binary_big_endian", b"".join(struct.pack(">B3d", 7, *point) for point in POINTS) + FACES),
    "little.ply": encode_ply(POINTS),
    "text.pcd": pcd("ascii", lines("0 0 {} {} {}\n").encode()),
    "binary.pcd": pcd("binary", b"".join(struct.pack("<2f3d", 0, 0, *point) for point in POINTS)),
    "packed.pcd": pcd("binary_compressed", struct.pack("<II", len(PACKED), 1280) + PACKED),
    "plain.las": las(False),
    "packed.laz": las(True),
    "counted.pts": ("40\n" + lines("{} {} {} 10 1 2 3\n")).encode(),
}
TEXT = {
    "spaces.xyz": lines("  {}  {} {}\n"),
    "commas.csv": lines("{}, {}, {}\r\n") + ",,\r\n",
    "named.csv": "\ufeffid,Z (m),X (m),Y (m),label\n" + lines("{index},{2},{0},{1},wall\n"),
    "units.csv": "Survey 12\nz,y,x,i\nm,m,m,-\n" + lines("{2},{1},{0},1\n"),
    "quoted.csv": '"x","y","z"\n' + lines('"{}","{}","{}"\n'),
    "semicolons.csv": "x;y;z\n" + lines("{};{};{}\n").replace(".", ","),
    "decimal-commas.txt": lines("{} {} {}\n").replace(".", ","),
    "tabs.txt": "# made 1 2 3\n" + lines("{}\t{}\t{}\t5\n").replace(".", ","),
    "cloudcompare.asc": "//X Y Z R\n40\n" + lines("{} {} {} 9\n"),
}
FILES = COUNTED | {name: text.encode() for name, text in TEXT.items()}


@pytest.mark.parametrize("name", FILES)
def test_every_format_gives_the_same_float64_points(name, tmp_path):
    (tmp_path / name).write_bytes(FILES[name])
    points = pnd.read_cloud(tmp_path / name)
    assert points.dtype == np.float64
    np.testing.assert_allclose(points, POINTS, rtol=0, atol=1e-8)


@pytest.mark.parametrize("name", COUNTED)
def test_a_file_with_a_count_is_refused_wherever_it_is_cut(name, tmp_path):
    data = COUNTED[name]
    # Within the last number of a text file, no reader could tell. LAZ ends with an index that is not needed.
    for end in range(0, len(data) - (24 if name.endswith("laz") else 10), 1 if len(data) < 1500 else 3):
        (tmp_path / name).write_bytes(data[:end])
        with pytest.raises(pnd.InputError, match=name):
            pnd.read_cloud(tmp_path / name)


@given(arrays(np.float64, st.tuples(st.integers(0, 20), st.just(3))))
def test_a_written_cloud_reads_back_to_the_bit(points):
    np.testing.assert_array_equal(decode_ply(encode_ply(points)), points)


@given(st.sampled_from([name for name in FILES if ".la" not in name]), st.integers(0, 400), st.binary(max_size=6))
def test_damage_gives_points_or_the_products_error(tmp_path_factory, name, start, junk):
    path = tmp_path_factory.getbasetemp() / name
    path.write_bytes(FILES[name][:start] + junk + FILES[name][start + 3 :])
    try:
        assert np.isfinite(pnd.read_cloud(path)).all()
    except pnd.InputError as error:
        assert name in str(error)


def test_points_that_mark_no_return_are_dropped_and_counted(tmp_path, caplog):
    caplog.set_level("INFO")
    marked = np.vstack([np.zeros((2, 3)), POINTS, [[np.nan, 1, 1], [1, np.inf, 1]]])
    np.testing.assert_array_equal(pnd.read_cloud(save_ply(tmp_path / "a.ply", marked)), POINTS)
    assert "dropped 4 of 44" in caplog.text
    assert len(pnd.read_cloud(save_ply(tmp_path / "a.ply", marked[1:]))) == 41


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("a.ply", b"", "empty"),
        ("a.ply", encode_ply(POINTS[:0]), "no points"),
        ("a.ply", encode_ply(POINTS * np.nan), "no point is finite"),
        ("a.ply", encode_ply(POINTS)[:-24], "gives 40 points, and it holds 39"),
        ("a.ply", encode_ply(POINTS).replace(b"vertex 40", b"vertex 9999999999"), "the limit"),
        ("a.csv", lines("{index},{},{},{}\n").encode(), "row number"),
        ("a.csv", ("a,b,c,d\n" + lines("{},{},{},1\n")).encode(), "which columns"),
        ("a.xyz", lines("{} {} {}\n")[:-12].encode(), "x, y and z on each line"),
        ("a.csv", ("z,y,x\n1,n/a,3\n" + lines("{},{},{}\n")).encode(), "1,n/a,3"),
        ("a.csv", (lines("{},{},{}\n") + "#DIV/0!,2,3\n").encode(), "#DIV/0!"),
        ("a.png", b"\x89PNG", "not a point cloud"),
    ],
)
def test_a_bad_cloud_gets_one_line_that_names_it(name, data, cause, tmp_path, refused):
    (tmp_path / name).write_bytes(data)
    line = refused("register", save_ply(tmp_path / "good.ply", POINTS), tmp_path / name)
    assert name in line and cause in line


def test_both_depth_layouts_give_the_same_sequence(tmp_path):
    made, tum = generate_scans(0, 3), tmp_path / "tum"
    save_depth(tmp_path / "scenes", made)
    for index, frame in enumerate(made.depths):
        save_png(tum / "depth" / f"{index}.png", 5000 * frame)
    (tum / "depth.txt").write_text("# time file\n" + "".join(f"{index}.0 depth/{index}.png\n" for index in range(3)))
    poses = made.world_from_camera[:2]  # The last frame has no pose near it in time.
    track = np.column_stack([[0.004, 0.99], poses[:, :3, 3], Rotation.from_matrix(poses[:, :3, :3]).as_quat()])
    np.savetxt(tum / "groundtruth.txt", track, header="time")
    with pytest.raises(pnd.InputError, match=r"camera-intrinsics\.txt"):
        read_sequences(tum)
    np.savetxt(tum / "camera-intrinsics.txt", made.matrix * [[2], [2], [1]])
    with pytest.raises(pnd.InputError, match="another size"):
        read_sequences(tum)
    np.savetxt(tum / "camera-intrinsics.txt", made.matrix)

    assert kind_of(tmp_path) == "depth"
    for sequence, count in zip(read_sequences(tmp_path), (3, 2), strict=True):
        np.testing.assert_allclose(sequence.world_from_camera, made.world_from_camera[:count], atol=1e-9)
        np.testing.assert_allclose(sequence.depths[1], made.depths[1], atol=6e-4)
