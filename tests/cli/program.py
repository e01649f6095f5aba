"""Runs the built program as a user's script would."""

import json
import os
import signal
import subprocess
import tempfile
import unittest
from pathlib import Path

TOP = Path(__file__).resolve().parents[2]
PROGRAM = Path(os.environ.get("CNNBENCH", TOP / "build" / "cnnbench"))
TINY = str(TOP / "models" / "examples" / "tiny.json")
UNDER_WINE = PROGRAM.with_suffix(".exe").exists()
# Windows has no SIGTERM, and Wine passes only SIGINT on, as Ctrl-C.
INTERRUPTS = (signal.SIGINT,) if UNDER_WINE else (signal.SIGINT, signal.SIGTERM)


def not_under_wine(needs):
    return unittest.skipIf(UNDER_WINE, f"it needs {needs}")


class ProgramTest(unittest.TestCase):
    """Each test has a folder of its own, which is the program's working folder and its cache."""

    program = PROGRAM

    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        self.environment = {**os.environ, "CNNBENCH_CACHE": str(self.folder / "cache")}

    def attempt(self, *arguments, **environment):
        return subprocess.run(
            [self.program, *map(str, arguments)],
            cwd=self.folder,
            env={**self.environment, **environment},
            capture_output=True,
            text=True,
            timeout=900,
        )

    def cnnbench(self, *arguments, status=0, **environment):
        result = self.attempt(*arguments, **environment)
        self.assertEqual(result.returncode, status, result.stdout + result.stderr)
        return result

    def json(self, *arguments, status=0, **environment):
        return json.loads(
            self.cnnbench(*arguments, "--json=-", status=status, **environment).stdout
        )

    def assert_refused(self, arguments, *phrases, status=2):
        """It exits before any output, with a message that holds each phrase."""
        result = self.cnnbench(*arguments, status=status)
        self.assertEqual(result.stdout, "")
        for phrase in phrases:
            self.assertIn(phrase, result.stderr)
