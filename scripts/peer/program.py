"""Runs the cnnbench executable."""

import json
import subprocess
from pathlib import Path

from peer.error import BAD_INPUT, FAILED, PeerError
from peer.job import Sample
from peer.model import Json


def _ask(program: Path, arguments: list[str]) -> Json:
    if not program.is_file():
        raise PeerError(BAD_INPUT, f"{program} is missing: run scripts/run, or set --cnnbench")
    done = subprocess.run([program.absolute(), *arguments], capture_output=True, text=True)
    command = " ".join([program.name, *arguments])
    if done.returncode != 0:
        said = "\n".join(done.stderr.splitlines()[-5:])
        message = f"`{command}` ended with status {done.returncode}:\n{said}"
        raise PeerError(max(done.returncode, FAILED), message)
    try:
        return json.loads(done.stdout)
    except ValueError as error:
        raise PeerError(FAILED, f"`{command}` did not print JSON: {error}") from error


def _spell(flags: Json) -> list[str]:
    return [
        f"--{name}={str(value).lower() if isinstance(value, bool) else value}"
        for name, value in flags.items()
        if value is not None
    ]


def export_model(program: Path, flags: Json) -> Json:
    chosen = {name: flags.get(name) for name in ("data_name", "image_size")}
    return _ask(program, ["models", *_spell({"export": flags["model"]} | chosen)])


def measure(program: Path, flags: Json, batches: int, warmup_batches: int) -> Sample:
    counts = {"num_batches": batches, "num_warmup_batches": warmup_batches}
    record = _ask(program, _spell(flags | counts | {"json": "-"}))
    details = {key: record[key] for key in ("config", "device", "environment")}
    return Sample(
        record["images_per_sec"], record["peak_memory_bytes"], record["setup_seconds"], details
    )
