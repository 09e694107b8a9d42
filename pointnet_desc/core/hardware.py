"""The device and the precision to compute in."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import numpy as np
import torch
from numpy.typing import ArrayLike
from threadpoolctl import ThreadpoolController
from torch import Tensor

from pointnet_desc.core.errors import InputError


def choose_device(name: str | torch.device = "auto") -> torch.device:
    """Resolve "auto", "cpu", "cuda" or "cuda:N"."""
    keep_freed_memory()
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    kind, _, index = str(name).partition(":")
    if kind not in ("cpu", "cuda") or (index and not index.isdecimal()):
        raise InputError(f"unknown device {name!r}: use auto, cpu, cuda or cuda:N")
    if kind == "cuda" and int(index or 0) >= torch.cuda.device_count():
        raise InputError(f"device {name} is not available: PyTorch sees {torch.cuda.device_count()} CUDA devices")
    return torch.device(kind, int(index or 0)) if kind == "cuda" else torch.device("cpu")


def gains_by_bfloat16(device: torch.device) -> bool:
    """Whether the hardware computes bf16 natively. Emulated, it is slower than fp32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    return torch.cpu._is_avx512_bf16_supported()


def gains_by_int8(device: torch.device) -> bool:
    vectors = torch.backends.cpu.get_cpu_capability()
    return device.type == "cpu" and vectors in ("AVX2", "AVX512") and torch.backends.mkldnn.is_available()


def sent(values: ArrayLike, device: torch.device, real: torch.dtype = torch.float32) -> Tensor:
    """Host data on the device. Unlike `torch.tensor`, it does not wait for a GPU."""
    tensor = torch.from_numpy(np.ascontiguousarray(values))
    tensor = tensor.to(real) if tensor.is_floating_point() else tensor
    return (tensor.pin_memory() if device.type == "cuda" else tensor).to(device, non_blocking=True)


@cache
def keep_freed_memory() -> None:
    """glibc returns freed blocks to the system until it has seen a larger one freed. Arrays of a frame's size would
    then be paged in anew at each step, which costs more than the arithmetic on them."""
    np.empty(30 * 2**20, np.uint8)


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


@contextmanager
def serial_numpy() -> Iterator[None]:
    """Where NumPy and PyTorch take turns at small jobs, the idle threads of one spin on the cores of the other."""
    with _thread_pools().select(internal_api="openblas").limit(limits=1):
        yield


@contextmanager
def denormals_flushed() -> Iterator[None]:
    """Denormals slow a CPU many times over. The flag is the whole thread's, so it is set only while computing."""
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)
