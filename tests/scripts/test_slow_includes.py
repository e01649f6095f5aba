"""The build compiles each folder as one unit, which would hide a missing include."""

import json
import os
import re
import shlex
import subprocess
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from mocks import TOP


def commands():
    """Returns a command for each of the product's sources, with the flags of its unit."""
    found = {}
    for unit in json.loads((TOP / "build/compile_commands.json").read_text()):
        words = shlex.split(re.sub(r"-include \S*cmake_pch.hxx", "", unit["command"]))
        flags = [*words[: words.index("-o")], "-fsyntax-only", "-O0", "-x", "c++"]
        for source in re.findall(r'^#include "(/.+)"', Path(unit["file"]).read_text(), re.M):
            if Path(source).relative_to(TOP).parts[0] in ("src", "models", "kernels"):
                found[source] = [*flags, source]
    return list(found.values())


def errors_of(command):
    result = subprocess.run(command, capture_output=True, text=True)
    return result.stderr if result.returncode else ""


class Includes(unittest.TestCase):
    def test_each_source_compiles_by_itself(self):
        every = commands()
        self.assertGreater(len(every), 100)
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            self.assertEqual("".join(pool.map(errors_of, every)), "")
