#!/usr/bin/env python3
"""Counts compare's verdicts on this machine, for unchanged runs and for really slower ones.

Each trial sweeps a small model, sweeps it again, and then sweeps it with wider windows in its
pooling layer, which take longer but leave the parameters and multiply-adds as they are.
"""

import argparse
import json
import statistics
import subprocess
from collections import Counter
from pathlib import Path
from typing import Any

TOP = Path(__file__).resolve().parents[1]
BASE_WINDOW = 2
RUN_FLAGS = ["--device=cpu", "--num_intra_threads=1", "--batch_size=4", "--num_batches=100"]


def model(window: int) -> dict[str, Any]:
    pool = {"kernel": window, "stride": 1, "padding": "same"}
    layers = [
        {"name": "c1", "type": "conv", "filters": 16, "kernel": 3},
        {"name": "r1", "type": "relu"},
        {"name": "pool", "type": "max_pool", **pool},
        {"name": "c2", "type": "conv", "filters": 16, "kernel": 3},
        {"name": "gap", "type": "global_avg_pool"},
        {"name": "fc", "type": "dense", "units": 10},
    ]
    return {"format": 1, "name": "probe", "input": [32, 32, 3], "classes": 10, "layers": layers}


def sweep(options: argparse.Namespace, name: str, window: int) -> Path:
    folder = options.folder / name
    model_file = folder.with_suffix(".model.json")
    model_file.write_text(json.dumps(model(window)))
    flags = [f"--model={model_file}", f"--repeat={options.repeat}", f"--layers={options.layers}"]
    command = [options.program, "sweep", f"--out={folder}", *flags, *RUN_FLAGS]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return folder


def compare(program: Path, base: Path, new: Path) -> dict[str, Any]:
    command: list[str | Path] = [program, "compare", base, new, "--json=-"]
    result = subprocess.run(command, capture_output=True, check=False)
    return json.loads(result.stdout)["configurations"][0]


def print_counts(window: int, rows: list[dict[str, Any]]) -> None:
    verdicts = Counter(row["verdict"] for row in rows)
    change = statistics.median(row["ratio"] for row in rows) - 1
    firsts = [row["layers"][0]["name"] for row in rows if row["layers"]]
    named = f"; pool named first in {firsts.count('pool')}" if firsts else ""
    counts = ", ".join(
        f"{verdicts[name]} {name}" for name in ("slower", "undecided", "same", "faster")
    )
    print(f"window {window}: median change {change:+.0%}: {counts}{named}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="for the records; finished runs there are kept")
    parser.add_argument("--program", type=Path, default=TOP / "build" / "cnnbench")
    parser.add_argument("--trials", type=int, default=20)
    parser.add_argument("--repeat", type=int, default=5)
    parser.add_argument("--windows", type=int, nargs="+", default=[BASE_WINDOW, 5, 6])
    parser.add_argument("--layers", action="store_true", help="count how often pool is named first")
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    rows: dict[int, list[dict[str, Any]]] = {window: [] for window in options.windows}
    for trial in range(options.trials):
        base = sweep(options, f"{trial}_base", BASE_WINDOW)
        for window in options.windows:
            new = sweep(options, f"{trial}_window{window}", window)
            rows[window].append(compare(options.program, base, new))
    for window, its_rows in rows.items():
        print_counts(window, its_rows)


if __name__ == "__main__":
    main()
