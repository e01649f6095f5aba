"""Checks which folder includes which, and that only src/os calls a system."""

import re
import sys
from pathlib import Path

ROWS = [
    line.split()
    for line in (Path(__file__).parents[2] / "layers.txt").read_text().splitlines()
    if not line.startswith("#")
]
# Includes name a folder of src without that prefix.
MAY_INCLUDE = {
    folder.removeprefix("src/"): [lower.removeprefix("src/") for lower in below]
    for folder, _library, *below in ROWS
}
OS_CALL = re.compile(
    r"#include <(sys/|unistd|dlfcn|fcntl|c?signal|sched|poll|spawn|iconv|malloc|pthread|windows"
    r"|filesystem|fstream)|\b(getenv|setenv|popen|std::system|fopen|gzopen|fmt::print)\("
)


def folder_of(path: Path) -> str:
    return path.parent.as_posix().removeprefix("src/")


def reachable(folder: str) -> set[str]:
    return {folder}.union(*(reachable(below) for below in MAY_INCLUDE[folder]))


def layering_faults(path: Path, text: str) -> list[str]:
    folder = folder_of(path)
    if folder not in MAY_INCLUDE:
        return [f"{path}: add its folder to layers.txt"]
    faults = [
        f"{path}: {folder} may not include {header}"
        for header in re.findall(r'^#include "(.+)"', text, re.MULTILINE)
        if folder_of(Path(header)) not in reachable(folder)
    ]
    if not folder.startswith("os/") and (call := OS_CALL.search(text)):
        faults.append(f"{path}: only a system's folder in src/os may call that system ({call[0]})")
    return faults


if __name__ == "__main__":
    paths = [Path(name) for name in sys.argv[1:]]
    found = [fault for path in paths for fault in layering_faults(path, path.read_text())]
    sys.exit("\n".join(found) or None)
