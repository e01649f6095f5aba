"""Checks which folder includes which, and that each source compiles by itself.

The build compiles each folder as one unit, which would hide a missing include.
"""

import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

# A folder may include the folders listed for it, and all that those may include.
MAY_INCLUDE = {
    "kernels": "",
    "kernels/cpu": "kernels",
    "kernels/cuda": "kernels",
    "error": "",
    "text": "error",
    "os": "text",
    "nvidia": "os",
    "cli": "os",
    "graph": "os",
    "models": "graph",
    "plan": "graph",
    "data": "kernels text",
    "distributed": "plan",
    "distributed/mpi": "distributed",
    "backend": "data distributed",
    "backend/reference": "backend",
    "backend/cpu": "backend kernels/cpu",
    "backend/cuda/planning": "",
    "backend/cuda/runtime": "backend kernels/cuda",
    "backend/cuda/engines": "backend/cuda/runtime",
    "backend/cuda/ops": "backend/cuda/engines",
    "backend/cuda/autotune": "backend/cuda/ops backend/reference",
    "backend/cuda/nccl": "backend/cuda/ops",
    "backend/cuda": "backend/cuda/autotune backend/cuda/nccl nvidia",
    "device": "backend/cpu backend/reference nvidia",
    "record": "os",
    "analysis": "record",
    "report": "analysis backend nvidia",
    "harness": "backend nvidia record",
    "check": "backend/reference harness",
    "validate": "check device models report",
    "sweep": "analysis device models",
    "commands": "cli sweep validate",
    "micro": "commands",
}
OS_CALL = re.compile(
    r"#include <(sys/|unistd|dlfcn|fcntl|c?signal|sched|poll|spawn|iconv|malloc|pthread|windows)"
    r"|\b(getenv|setenv|popen|std::system)\("
)


def folder_of(path: Path) -> str:
    return path.parent.as_posix().removeprefix("src/")


def reachable(folder: str) -> set[str]:
    return {folder}.union(*(reachable(below) for below in MAY_INCLUDE[folder].split()))


def layering_faults(path: Path, text: str) -> list[str]:
    folder = folder_of(path)
    if folder not in MAY_INCLUDE:
        return [f"{path}: add its folder to the table in scripts/lib/check_includes.py"]
    faults = [
        f"{path}: {folder} may not include {header}"
        for header in re.findall(r'^#include "(.+)"', text, re.MULTILINE)
        if folder_of(Path(header)) not in reachable(folder)
    ]
    if folder != "os" and (call := OS_CALL.search(text)):
        faults.append(f"{path}: only src/os may call the operating system ({call[0]})")
    return faults


def compile_faults(source: Path, commands: dict[str, list[str]]) -> list[str]:
    """Compiles with the flags of the unit that holds the source, if the build has one."""
    command = commands.get(str(source.resolve()))
    result = command and subprocess.run([*command, source], capture_output=True, text=True)
    return [result.stderr] if result and result.returncode != 0 else []


def commands_by_source() -> dict[str, list[str]]:
    commands = {}
    for unit in json.loads(Path("build/compile_commands.json").read_text()):
        words = shlex.split(unit["command"])
        flags = [*words[: words.index("-o")], "-fsyntax-only", "-O0", "-x", "c++"]
        for source in re.findall(
            r'^#include "(/.+)"', Path(unit["file"]).read_text(), re.MULTILINE
        ):
            commands[source] = flags
    return commands


if __name__ == "__main__":
    paths = [Path(name) for name in sys.argv[1:]]
    found = [fault for path in paths for fault in layering_faults(path, path.read_text())]
    known = commands_by_source()
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        found += sum(pool.map(lambda path: compile_faults(path, known), paths), [])
    sys.exit("\n".join(found) or None)
