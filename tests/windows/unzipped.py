"""A copy of the build for Windows, as a user would have unzipped it."""

import shutil

from program import PROGRAM, TINY, ProgramTest

BUILD = PROGRAM.parent
RUN = [f"--model={TINY}", "--batch_size=2", "--num_batches=2", "--num_warmup_batches=0"]


class UnzippedTest(ProgramTest):
    """The program's folder has a space and Chinese characters in its name, and no CUDA module."""

    def setUp(self):
        super().setUp()
        self.home = self.folder / "显卡 测试"
        self.home.mkdir()
        self.program = self.home / "cnnbench"
        self.program.symlink_to(BUILD / "wine")
        shutil.copy(BUILD / "cnnbench.exe", self.home)
        self.add("cpu", *(BUILD / "cpu").glob("*.dll"))

    def add(self, folder, *files, name=None):
        (self.home / folder).mkdir(exist_ok=True)
        for file in files:
            (self.home / folder / (name or file.name)).symlink_to(file)

    def remove_runtime(self):
        self.environment["WINEPATH"] = ""
