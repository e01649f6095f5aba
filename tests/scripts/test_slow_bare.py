"""The README's first command on a new VM, which has NVIDIA's driver and apt."""

import os
import re
import shlex
import tempfile
import unittest
from pathlib import Path

from bare_root import BareRoot
from mocks import TOP, ScriptTest

LIBRARIES = "usr/lib/x86_64-linux-gnu"
# The stand-in for the driver takes its answers from the environment.
P40 = {
    "cuDriverGetVersion": 12040,
    "cuDeviceGetCount": 1,
    "cuDeviceGetName_0": "Tesla P40",
    "cuDeviceGetAttribute_0_75": 6,
    "cuDeviceGetAttribute_0_76": 1,
    "cuDeviceGetAttribute_0_16": 30,
    "cuDeviceTotalMem_v2_0": 22 << 30,
}


@unittest.skipUnless(os.geteuid() == 0, "making a root needs root")
class BareMachine(ScriptTest):
    def assert_gets_its_toolkit(self, release, has_nvidia_smi):
        # debootstrap cannot work in a folder with a space in its name, as self.folder has.
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        root = BareRoot(Path(folder.name) / "root", release)
        standin = TOP / "build/tests/driver/libstandin_driver.so"
        root.add(standin, f"{LIBRARIES}/libcuda.so.550.54.15")
        (root.folder / LIBRARIES / "libcuda.so.1").symlink_to("libcuda.so.550.54.15")
        if has_nvidia_smi:
            self.mock("nvidia-smi", "echo '6.1, 550.54.15'")
            root.add(self.folder / "nvidia-smi", "usr/bin/nvidia-smi")
        command = re.search(r"^scripts/run [^#\n]*", (TOP / "README.md").read_text(), re.M)[0]
        first = root.run(*shlex.split(command), **P40)
        self.assertRegex(first.stdout, r"Fetching \d+ packages, [\d,]+ MB, from conda-forge")
        # The stand-in runs no kernel, and the run must not fall back to the CPU.
        self.assertEqual(first.returncode, 3, first.stdout)
        self.assertIn("while opening the GPU", first.stdout)
        loaded = root.run("build/cnnbench", "--version=cuda12", **P40).stdout
        self.assertRegex(loaded, r"cuDNN +9\.10\.2, /cnnbench/\.tools/cuda12/")
        plan = root.run("scripts/run", "plan", "--card=p40", "--model=lenet", **P40)
        self.assertEqual(plan.returncode, 0, plan.stdout)
        self.assertNotRegex(plan.stdout, "Fetching|Building|Compiling")

    def test_debian_12(self):
        self.assert_gets_its_toolkit("bookworm", has_nvidia_smi=True)

    def test_debian_13_whose_glibc_cuda_12_rejects(self):
        self.assert_gets_its_toolkit("trixie", has_nvidia_smi=False)
