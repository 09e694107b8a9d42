"""Files that hold many frames: video, TIFF stacks and FLIR's SEQ. Frame 12 of `clip.mp4` is `clip.mp4/00012.tiff`."""

import mmap
import os
import threading
import weakref
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import tifffile

from pointnet_desc.core.errors import InputError
from pointnet_desc.core.frames import check_size
from pointnet_desc.core.lazy import OnDemand
from pointnet_desc.io.decoders import decoding, tiff_frames
from pointnet_desc.io.radiometric import FFF_MAGIC, fff_plane, fff_records

VIDEO_SUFFIXES = (".mp4", ".mov", ".avi", ".mkv", ".m4v", ".wmv", ".webm", ".seq")
MOST_FRAMES = 99_999
_TIFF_SUFFIXES = (".tif", ".tiff")
_GREY_16 = (b"Y1\0\x10", b"\x10\x001Y", b"b16g")
_NEAR = 64  # Frames ahead, within which decoding on is cheaper than seeking.

os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")  # FFmpeg prints what is then raised. This is read just once.


def _check_count(count: int) -> None:
    if count > MOST_FRAMES:
        raise InputError(f"it has over {MOST_FRAMES:,} frames, which is the limit")


class _Video(Sequence[np.ndarray]):
    def __init__(self, path: Path) -> None:
        self.capture, self.lock = cv2.VideoCapture(str(path.resolve()), cv2.CAP_FFMPEG), threading.Lock()
        if not self.capture.isOpened():
            raise ValueError("no decoder took it")
        check_size(*(int(self.capture.get(side)) for side in (cv2.CAP_PROP_FRAME_HEIGHT, cv2.CAP_PROP_FRAME_WIDTH)))
        if (int(self.capture.get(cv2.CAP_PROP_CODEC_PIXEL_FORMAT)) % 2**32).to_bytes(4, "little") in _GREY_16:
            self.capture.set(cv2.CAP_PROP_CONVERT_RGB, 0)
        _check_count(claimed := int(self.capture.get(cv2.CAP_PROP_FRAME_COUNT)))
        self.next, end = 0, 0.0
        while self.capture.grab():
            self.next, end = self.next + 1, self.capture.get(cv2.CAP_PROP_POS_MSEC)
            _check_count(self.next)
        self.length = self.next
        # Some headers give a duration, from which the count is a guess.
        if not self.length or max(self.length, end / 1000 * self.capture.get(cv2.CAP_PROP_FPS)) < 0.95 * claimed - 2:
            raise InputError(f"it is cut short: its header gives {claimed} frames, and it holds {self.length}")

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, index: Any) -> Any:
        with self.lock:
            if not self.next <= index < self.next + _NEAR:
                self.capture.set(cv2.CAP_PROP_POS_FRAMES, index)
                self.next = index
            for _ in range(index - self.next):
                self.capture.grab()
            (found, image), self.next = self.capture.read(), index + 1
        if not found:
            raise ValueError("the frame does not decode")
        return image[..., ::-1] if image.ndim == 3 else image


def _seq_frames(path: Path) -> Sequence[np.ndarray]:
    def read(span: tuple[int, int]) -> np.ndarray:
        if (plane := fff_plane(np.fromfile(path, np.uint8, span[1] - span[0], offset=span[0]).tobytes())) is None:
            raise ValueError("it has no raw record")
        return plane

    with path.open("rb") as file:
        data, spans, end = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), [], 0
    while (start := data.find(FFF_MAGIC, end)) >= 0:
        end = start + max(len(FFF_MAGIC), *(end for _, _, end in fff_records(memoryview(data)[start:])))
        spans.append((start, end))
        _check_count(len(spans))
    if not spans:
        raise ValueError("it has no FFF record")
    return OnDemand(spans, read)


def _stack_frames(path: Path) -> Sequence[np.ndarray]:
    frames = tiff_frames(file := tifffile.TiffFile(path))
    weakref.finalize(frames, file.close)
    _check_count(len(frames))
    return frames


@lru_cache(8)
def _opened(path: Path, _stamp: tuple[int, int]) -> Sequence[np.ndarray]:
    suffix = path.suffix.lower()
    return _stack_frames(path) if suffix in _TIFF_SUFFIXES else _seq_frames(path) if suffix == ".seq" else _Video(path)


def _frames(path: Path) -> Sequence[np.ndarray]:
    status = path.stat()
    return _opened(path.resolve(), (status.st_mtime_ns, status.st_size))


def is_sequence(path: Path) -> bool:
    if not path.is_file() or path.suffix.lower() not in _TIFF_SUFFIXES:
        return path.is_file() and path.suffix.lower() in VIDEO_SUFFIXES
    try:
        with decoding(path):
            return len(_frames(path)) > 1
    except InputError:  # It is named when it is read.
        return False


def frame_paths(path: Path) -> list[Path]:
    with decoding(path):
        return [path / f"{index:05}.tiff" for index in range(len(_frames(path)))]


def is_frame(path: Path) -> bool:
    return path.stem.isdecimal() and is_sequence(path.parent)


def read_frame(path: Path) -> np.ndarray:
    """RGB or 2-D, as it is stored."""
    with decoding(path):
        if int(path.stem) >= len(frames := _frames(path.parent)):
            raise InputError(f"there are only {len(frames)} frames")
        return frames[int(path.stem)]
