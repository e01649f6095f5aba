"""The flags and the output that the timing scripts share."""

import argparse
import math
import os
import sys
from collections.abc import Callable
from pathlib import Path

from peer import results
from peer.error import BAD_INPUT, PeerError
from peer.model import Json

BUILT = Path(__file__).resolve().parents[2] / "build" / "cnnbench"


def positive(kind: type[float]) -> Callable[[str], float]:
    def positive_number(text: str) -> float:
        if not 0 < kind(text) < math.inf:
            raise ValueError(text)
        return kind(text)

    return positive_number


def add_timing_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--batch_size", type=positive(int), required=True)
    add("--rounds", type=positive(int), default=5, help="default 5")
    add("--seconds", type=positive(float), default=4.0, help="for each turn, default 4")
    add("--json", help="a file for the result; - is standard output")
    add("--cnnbench", type=Path, default=BUILT, help="default build/cnnbench")


def require_writable(json_flag: str | None) -> None:
    if json_flag is not None and json_flag != "-":
        path = Path(json_flag)
        if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
            raise PeerError(BAD_INPUT, f"cannot write {path}")


def publish(result: Json, lines: list[str], json_flag: str | None) -> None:
    print(*lines, sep="\n", file=sys.stderr if json_flag == "-" else sys.stdout)
    if json_flag == "-":
        sys.stdout.write(results.json_text(result))
    elif json_flag is not None:
        Path(json_flag).write_text(results.json_text(result))


def exit_status(script: str, work: Callable[[], int]) -> int:
    try:
        return work()
    except (PeerError, OSError) as error:
        print(f"{script}: {error}", file=sys.stderr)
        return error.status if isinstance(error, PeerError) else BAD_INPUT
    except KeyboardInterrupt:
        return 130
