"""What a timing asks of each side, and what each answers."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from peer.model import Json

# `compiled` is torch.compile, with its own CUDA graphs on a GPU. `captured` is torch.compile at
# max-autotune inside one CUDA graph that holds the whole step, the update included.
_MODES = {"cpu": ("eager", "compiled"), "gpu": ("eager", "compiled", "captured")}
CHANNELS_LAST = "_channels_last"


def variants(device: str) -> list[str]:
    return [mode + layout for mode in _MODES[device] for layout in ("", CHANNELS_LAST)]


@dataclass(frozen=True)
class Job:
    model: Json
    batch_size: int
    device: str
    precision: str
    optimizer: str
    threads: int  # 0 leaves the choice to PyTorch
    forward_only: bool = False


@dataclass(frozen=True)
class InferenceJob:
    path: str  # of an ONNX file
    shape: list[int]  # of a batch, as that file takes it
    precision: str
    threads: int


def peak_resident_bytes() -> int:
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])


class Sample(NamedTuple):
    images_per_sec: float
    peak_memory_bytes: int
    setup_seconds: float
    details: Json
