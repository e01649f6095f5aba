#!/usr/bin/env python3
"""Times compare, report, trend and plan on 1,000 and on 10,000 configurations, runs or layers."""

import json
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

PROGRAM = Path(__file__).resolve().parents[1] / "build" / "cnnbench"
SIZES = (1000, 10000)
# What tells the configurations of a folder apart. The last leaves no pair with the same card.
VARIED: dict[str, Callable[[int, str], tuple[str, int, str]]] = {
    "models": lambda i, side: (f"m{i}", 8, "A"),
    "batches": lambda i, side: ("m", i + 1, "A"),
    "cards": lambda i, side: ("m", 8, f"{side}{i}"),
}

# The true speed of each run of a history.
HISTORIES: dict[str, Callable[[int], float]] = {
    "flat": lambda i: 100,
    "steps": lambda i: 100 + 3 * (i // 50 % 2),
    "drift": lambda i: 100 + i / 100,
}


def write_runs(folder: Path, count: int, varied: str) -> Path:
    folder.mkdir()
    for i in range(count):
        model, batch, card = VARIED[varied](i, folder.name)
        run = {
            "format": 1,
            "complete": True,
            "config": {"model": model, "batch_size": batch, "precision": "fp32"},
            "device": {"kind": "gpu", "name": card},
            "images_per_sec": 100 + len(folder.name),
        }
        (folder / f"{i}.json").write_text(json.dumps(run))
    return folder


def write_history(folder: Path, count: int, speed: Callable[[int], float]) -> Path:
    """A run every eight hours, with 0.5% of noise and a stray in one of twenty."""
    folder.mkdir()
    chance = random.Random(count)
    for i in range(count):
        kept = chance.uniform(0.5, 0.9) if chance.random() < 0.05 else 1
        date = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(1.2e9 + 8 * 3600 * i))
        run = {
            "format": 1,
            "complete": True,
            "config": {"model": "m", "batch_size": 8, "precision": "fp32"},
            "device": {"kind": "gpu", "name": "A"},
            "environment": {"date": date},
            "images_per_sec": speed(i) * kept * chance.gauss(1, 0.005),
        }
        (folder / f"{i}.json").write_text(json.dumps(run))
    return folder


def write_model(path: Path, count: int) -> Path:
    """A residual network, so that many tensors are alive at once."""
    layers: list[dict[str, Any]] = [{"name": "r0", "type": "conv", "filters": 8, "kernel": 1}]
    for i in range(1, (count - 3) // 4):
        layers += [
            {"name": f"c{i}", "type": "conv", "filters": 8, "kernel": 3, "bias": False},
            {"name": f"n{i}", "type": "batch_norm"},
            {"name": f"a{i}", "type": "add", "inputs": [f"n{i}", f"r{i - 1}"]},
            {"name": f"r{i}", "type": "relu"},
        ]
    layers.append({"name": "fc", "type": "dense", "units": 2})
    model = {"format": 1, "name": "deep", "input": [4, 4, 3], "classes": 2, "layers": layers}
    path.write_text(json.dumps(model))
    return path


def seconds_of(arguments: list[str | Path]) -> float:
    times = []
    for _ in range(3):
        start = time.perf_counter()
        subprocess.run([PROGRAM, *arguments], check=True, stdout=subprocess.DEVNULL)
        times.append(time.perf_counter() - start)
    return min(times)


def jobs_in(folder: Path, count: int) -> dict[str, list[str | Path]]:
    model = write_model(folder / "model.json", count)
    jobs: dict[str, list[str | Path]] = {"plan": ["plan", "--device=cpu", f"--model={model}"]}
    for varied in VARIED:
        base, new = (write_runs(folder / f"{varied}_{side}", count, varied) for side in ("a", "bb"))
        jobs[f"compare, by {varied}"] = ["compare", base, new]
        jobs[f"report, by {varied}"] = ["report", base, f"--html={folder / 'page.html'}"]
    for shape, speed in HISTORIES.items():
        runs = write_history(folder / shape, count, speed)
        outputs = [f"--{form}={folder / f'trend.{form}'}" for form in ("json", "csv")]
        jobs[f"trend, {shape}"] = ["trend", runs, "--threshold=90%", *outputs]
    return jobs


def main() -> None:
    times: dict[str, list[float]] = {}
    for count in SIZES:
        with tempfile.TemporaryDirectory() as folder:
            for name, arguments in jobs_in(Path(folder), count).items():
                if name.startswith(tuple(sys.argv[1:]) or ""):
                    times.setdefault(name, []).append(seconds_of(arguments))
    for name, (small, large) in times.items():
        print(f"{name:22} {small:7.3f} s {large:7.3f} s {large / small:5.1f} times")


if __name__ == "__main__":
    main()
