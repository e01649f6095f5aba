"""Reads a safetensors file with PyTorch alone, which is all that a GPU machine may have."""

import json
from pathlib import Path

import torch
from torch import Tensor

from peer.error import BAD_INPUT, PeerError

_TYPES = {"F32": torch.float32, "I32": torch.int32}


def read_dump(path: Path) -> tuple[dict[str, str], dict[str, Tensor]]:
    """The metadata and the tensors."""
    content = bytearray(path.read_bytes())
    start = 8 + int.from_bytes(content[:8], "little")
    tensors = {}
    try:
        header = json.loads(content[8:start])
        metadata = header.pop("__metadata__")
        for name, entry in header.items():
            begin, end = entry["data_offsets"]
            values = content[start + begin : start + end]
            tensor = torch.frombuffer(values, dtype=_TYPES[entry["dtype"]])
            tensors[name] = tensor.reshape(entry["shape"])
    except (ValueError, KeyError, TypeError, RuntimeError) as error:
        raise PeerError(BAD_INPUT, f"{path} is not a whole step dump: {error}") from error
    return metadata, tensors
