"""Frames as cameras and their software save them."""

import io
import struct
import tracemalloc

import cv2
import numpy as np
import pytest
import tifffile
from conftest import make_frame, save_png
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib import colormaps
from PIL import ExifTags, Image

import pointnet_desc as pnd
from pointnet_desc.core.frames import to_bytes
from pointnet_desc.core.geometry import transform
from pointnet_desc.io.images import encode_picture

SCENE = make_frame(31, 224).round().astype(np.uint16)
PLANE = SCENE[:48, :64]
CELSIUS = ((PLANE[:24, :32] - 8000.0) / 10).astype(np.float32)


def tiff(array, **options):
    tifffile.imwrite(data := io.BytesIO(), array, **options)
    return data.getvalue()


def fff(plane, header=">", order="<", png=None):
    body = (
        encode_picture(plane.byteswap() if png == "swapped" else plane, ".png")
        if png
        else plane.astype(f"{order}u2").tobytes()
    )
    record = struct.pack(f"{order}HHH26x", 2, *plane.shape[::-1]) + body
    directory = struct.pack(f"{header}H10xII12x", 32, 128, 0) + struct.pack(f"{header}H10xII12x", 1, 128, len(record))
    return b"FFF\0" + bytes(16) + struct.pack(f"{header}III32x", 100, 64, 2) + directory + record


def jpeg(marker, parts, maker="", size=(128, 96)):
    (exif := Image.Exif())[ExifTags.Base.Make] = maker
    Image.fromarray(cv2.resize(to_bytes(SCENE.astype(np.float32)), size)).save(data := io.BytesIO(), "JPEG", exif=exif)
    segments = b"".join(struct.pack(">BBH", 255, 0xE0 + marker, len(part) + 2) + part for part in parts)
    return data.getvalue()[:2] + segments + data.getvalue()[2:]


def flir(record):
    parts = [record[start : start + 2000] for start in range(0, len(record), 2000)]
    return jpeg(1, [b"FLIR\0\1" + bytes([index, len(parts) - 1]) + part for index, part in enumerate(parts)])


def table(delimiter=",", decimal=".", end="\n", before="", after="", lead=lambda _: ""):
    rows = (
        lead(index) + delimiter.join(f"{value:.1f}".replace(".", decimal) for value in row)
        for index, row in enumerate(CELSIUS)
    )
    return (before + "".join(row + end for row in rows) + after).encode()


RADIOMETRIC = {
    "FLIR": flir(fff(PLANE)),
    "FLIR, the other byte orders": flir(fff(PLANE, "<", ">")),
    "FLIR, a PNG": flir(fff(PLANE, png="plain")),
    "FLIR, a swapped PNG": flir(fff(PLANE, png="swapped")),
    "DJI": jpeg(3, [half.tobytes() for half in np.split(PLANE, 2)], "DJI"),
}
TABLES = {
    "clean": table(),
    "BOM and CRLF": table(end="\r\n", before="\ufeff"),
    "titles": "Temperature in °C\nEmissivity:,0.95\n\n".encode("cp1252") + table(),
    "a time above": table(before="12:30\n0.95\n"),
    "a size row": table(before="32,24\n"),
    "semicolons and decimal commas": table(";", ","),
    "tabs": table("\t", ","),
    "spaces": table(" "),
    "empty last rows and cells": table(end=",\n", after=",,,\n\n"),
    "a label": table(lead=lambda index: "," if index else "Frame 1,"),
    "counted": table(before="," + ",".join(map(str, range(32))) + "\n", lead=lambda index: f"{index},"),
}


def saved(folder, name, data):
    (path := folder / name).write_bytes(data)
    return path


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("scratch")


def test_every_deep_form_gives_one_transform(thermal, tmp_path):
    forms = {
        "a.png": lambda counts: encode_picture(counts, ".png"),
        "a.TIF": tiff,
        "big.tif": lambda counts: tiff(counts, byteorder=">"),
        "lzw.tiff": lambda counts: tiff(counts, compression="lzw"),
        "celsius.tiff": lambda counts: tiff((counts * 0.04 - 322).astype(np.float32)),
        "8-bit.png": lambda counts: encode_picture(to_bytes(counts.astype(np.float32)), ".png"),
    }
    corners, found = np.array([[0.0, 0], [199, 0], [199, 199], [0, 199]]), []
    for name, encode in forms.items():
        files = (
            saved(tmp_path, f"{side}{name}", encode(crop))
            for side, crop in enumerate((SCENE[:200, :200], SCENE[9:209, 20:220]))
        )
        found.append(transform(pnd.match(*files, thermal).matrix, corners))
    assert np.ptp(found[:-1], axis=0).max() < 0.1 and np.abs(np.array(found) - corners + [20, 9]).max() < 0.5


@pytest.mark.parametrize("kind", RADIOMETRIC)
def test_a_radiometric_jpeg_gives_its_raw_plane(kind, tmp_path):
    np.testing.assert_array_equal(pnd.read_image(saved(tmp_path, "a.JPG", RADIOMETRIC[kind])), PLANE)


def test_the_command_says_once_that_it_used_the_raw_plane(cli, tmp_path):
    files = (saved(tmp_path, f"{start}.jpg", flir(fff(SCENE[:160, start : start + 160]))) for start in (0, 20))
    code, _, err = cli("match", *files)
    assert code == 0 and err.count("160x160 raw plane, not the preview") == 1


@pytest.mark.parametrize(
    "data", [*RADIOMETRIC.values(), tiff(PLANE), TABLES["a size row"]], ids=[*RADIOMETRIC, "TIFF", "CSV"]
)
@pytest.mark.parametrize("share", [0.01, 0.3, 0.7, 0.98])
def test_a_cut_file_gets_one_line_that_names_it(refused, tmp_path, data, share):
    path = saved(tmp_path, "cut.csv" if data[:1] == b"3" else "cut.jpg", data[: int(share * len(data))])
    assert "cut." in refused("match", path, path)


@pytest.mark.parametrize("kind", TABLES)
def test_a_table_gives_the_clean_files_array(kind, tmp_path):
    np.testing.assert_array_equal(pnd.read_image(saved(tmp_path, "a.csv", TABLES[kind])), CELSIUS)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (table(",", ","), "ambiguous"),
        (table() + b"Frame 2\n" + table(), "two tables"),
        (table().replace(b"\n", b"\nx", 3), "line 2"),
    ],
)
def test_an_unclear_table_is_refused(tmp_path, data, cause):
    with pytest.raises(pnd.InputError, match=cause):
        pnd.read_image(saved(tmp_path, "a.csv", data))


def test_a_table_is_no_cloud(tmp_path):
    with pytest.raises(pnd.InputError, match="temperatures"):
        pnd.read_cloud(saved(tmp_path, "a.csv", table()))


def false_colour(levels, name, bar=True):
    picture = levels.copy()
    if bar:
        picture[20:-20, -14:-4] = np.linspace(255, 0, len(picture) - 40)[:, None]
    rgb = colormaps[name](picture, bytes=True)[..., :3].copy()
    return cv2.putText(rgb, "36.6", (len(rgb[0]) - 60, 14), cv2.FONT_HERSHEY_SIMPLEX, 0.5, (255, 255, 255))


@pytest.mark.parametrize("suffix", [".png", ".jpg"])
@pytest.mark.parametrize(
    ("name", "bar"), [("jet", False), ("turbo", True), ("inferno", False), ("gnuplot", True), ("brg", True)]
)
def test_false_colour_is_read_in_its_palettes_order(tmp_path, name, bar, suffix):
    levels = to_bytes(SCENE.astype(np.float32))
    found = pnd.read_image(saved(tmp_path, f"a{suffix}", encode_picture(false_colour(levels, name, bar), suffix)))
    assert (
        np.median(np.abs(found.astype(int) - levels)) <= 3
        and np.corrcoef(found[20:, :200].flat, levels[20:, :200].flat)[0, 1] > 0.98
    )


def test_an_unknown_palette_is_named_when_matching_fails(thermal, tmp_path):
    odd = saved(tmp_path, "odd.png", encode_picture(false_colour(to_bytes(make_frame(3)), "brg", bar=False), ".png"))
    assert "odd.png may be in an unknown false-colour palette" in pnd.match(odd, SCENE, thermal).reason
    assert "palette" not in pnd.match(save_png(tmp_path / "grey.png", make_frame(3)), SCENE, thermal).reason


def test_a_photograph_keeps_its_luminance(tmp_path):
    rgb = np.dstack([to_bytes(make_frame(seed, 128)) for seed in range(3)])
    found = pnd.read_image(saved(tmp_path, "a.png", encode_picture(rgb, ".png")))
    np.testing.assert_allclose(found, rgb @ [0.299, 0.587, 0.114], atol=0.01)


@pytest.mark.parametrize("kind", ["JPEG", "TIFF", "PNG"])
def test_exif_orientation_leaves_the_stored_pixels(tmp_path, kind):
    read = []
    for orientation in (1, 6, 8):
        (exif := Image.Exif())[ExifTags.Base.Orientation] = orientation
        Image.fromarray(to_bytes(PLANE.astype(np.float32))).save(tmp_path / "a", kind, exif=exif)
        read.append(pnd.read_image(tmp_path / "a"))
    assert read[0].shape == PLANE.shape and (np.ptp(read, axis=0) == 0).all()


def claiming(data, old, new):
    assert old in data
    return data.replace(old, new, 1)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (
            claiming(encode_picture(PLANE, ".png"), struct.pack(">II", 64, 48), struct.pack(">II", 60000, 60000)),
            "limit",
        ),
        (claiming(jpeg(3, []), struct.pack(">HH", 96, 128), struct.pack(">HH", 9000, 9000)), "limit"),
        (claiming(jpeg(3, []), struct.pack(">HH", 96, 128), struct.pack(">HH", 60000, 60000)), "limit"),
        (b"P5\n20000 20000\n255\n" + bytes(100), "limit"),
        (flir(claiming(fff(PLANE), struct.pack("<HHH", 2, 64, 48), struct.pack("<HHH", 2, 7000, 7000))), "damaged"),
        (
            claiming(
                tiff(PLANE), struct.pack("<HHII", 279, 4, 1, PLANE.nbytes), struct.pack("<HHII", 279, 4, 1, 2**31)
            ),
            "cut short",
        ),
    ],
    ids=range(6),
)
def test_a_header_that_claims_too_much_is_refused_before_allocating(tmp_path, data, cause):
    tracemalloc.start()
    try:
        with pytest.raises(pnd.InputError, match=cause):
            pnd.read_image(saved(tmp_path, "a", data))
        assert tracemalloc.get_traced_memory()[1] < 2**24
    finally:
        tracemalloc.stop()


FUZZED = (
    [("a.jpg", data) for data in RADIOMETRIC.values()]
    + [("a.csv", data) for data in TABLES.values()]
    + [("a.tif", tiff(PLANE))]
)


@settings(max_examples=600)
@given(
    st.sampled_from(FUZZED),
    st.lists(st.tuples(st.integers(0, 260) | st.integers(0, 9000), st.binary(max_size=4), st.booleans()), max_size=5),
)
def test_damage_gives_a_frame_or_the_products_error(scratch, file, changes):
    name, data = file[0], bytearray(file[1])
    for place, new, inserted in changes:
        data[place : place + len(new) * (not inserted)] = new
    try:
        assert pnd.read_image(saved(scratch, name, data)).ndim == 2
    except pnd.InputError as error:
        assert name in str(error) and "\n" not in str(error)
