"""The two libraries with which cuDNN plans all of its engines without a GPU."""

import os

from program import PROGRAM


def environment(major):
    """The variables that put the doubles of cuBLASLt and of the driver before the real ones."""
    build = PROGRAM.resolve().parent
    files = [
        build / f"libcnnbench_cuda{major}_planning.so",
        build / "tests" / "doubles" / f"libcnnbench_cuda{major}_driver.so",
    ]
    # The loader would only warn of a missing library, and the test would go on without it.
    for file in files:
        if not file.exists():
            raise FileNotFoundError(f"{file} is not built")
    # LD_PRELOAD cannot hold a path with a space, so the folders are given separately.
    return {
        "LD_LIBRARY_PATH": before_inherited("LD_LIBRARY_PATH", [str(f.parent) for f in files]),
        "LD_PRELOAD": before_inherited("LD_PRELOAD", [file.name for file in files]),
    }


def before_inherited(variable, entries):
    return ":".join(filter(None, [*entries, os.environ.get(variable)]))
