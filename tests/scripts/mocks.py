"""Runs the project's scripts among programs that a test makes up."""

import os
import subprocess
import tempfile
import unittest
from pathlib import Path

TOP = Path(__file__).resolve().parents[2]


class ScriptTest(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory(prefix="with space ")
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)

    def mock(self, path, body):
        file = self.folder / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(f"#!/bin/bash\n{body}\n")
        file.chmod(0o755)

    def execute(self, *command, status=0, **environment):
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(("CNNBENCH", "CUDA"))}
        result = subprocess.run(
            command,
            cwd=self.folder,
            env={**inherited, **environment},
            capture_output=True,
            text=True,
        )
        self.assertEqual(result.returncode, status, result.stdout + result.stderr)
        return result.stdout + result.stderr
