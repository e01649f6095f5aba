"""What the tests of several devices share."""

import json
import os
import random
import shlex
import shutil
import signal
import struct
import subprocess
import sys
import unittest
from pathlib import Path

from gpu_machine import GpuMachineTest, cuda_gpu, nvml_gpu
from program import PROGRAM, TINY, TOP, ProgramTest

MPI_MODULE = PROGRAM.parent / "libcnnbench_mpi.so"
STANDIN_MULTI_GPU = PROGRAM.parent / "tests" / "cuda" / "libstandin_multi_gpu.so"
SHORT = [f"--model={TINY}", "--batch_size=2", "--num_batches=3", "--num_warmup_batches=1"]
ENDLESS = [*SHORT, "--num_batches=10000000", "--init_learning_rate=0"]
HOROVOD = "--variable_update=horovod"

needs_mpi = unittest.skipUnless(MPI_MODULE.exists() and shutil.which("mpirun"), "there is no MPI")
needs_standin = unittest.skipUnless(STANDIN_MULTI_GPU.exists(), "there is no CUDA toolkit")


def mpirun(count):
    options = (
        "--allow-run-as-root --oversubscribe --bind-to none --mca pml ob1 --mca btl self,vader"
    )
    return ["mpirun", *options.split(), "-np", str(count)]


def children_of(process):
    """In the order in which they were started."""
    tasks = Path(f"/proc/{process.pid}/task").iterdir()
    return [int(word) for task in tasks for word in (task / "children").read_text().split()]


class RanksTest(ProgramTest):
    def execute(self, *command, status=0):
        result = subprocess.run(
            list(map(str, command)),
            cwd=self.folder,
            env=self.environment,
            capture_output=True,
            text=True,
            timeout=300,
        )
        self.assertEqual(result.returncode, status, result.stdout + result.stderr)
        return result

    def record(self):
        return json.loads((self.folder / "run.json").read_text())

    def assert_trains_as_one(self, one, several, *flags, status=0):
        commands = [shlex.join(map(str, command)) for command in (one, several)]
        script = TOP / "scripts" / "prove_replicas.py"
        arguments = [f"--one={commands[0]}", f"--several={commands[1]}", *flags]
        return self.execute(sys.executable, script, *arguments, status=status).stdout

    def write_images(self):
        """Fewer than four steps take, so a batch spans two epochs. Returns the flag."""
        noise = random.Random(1)
        (self.folder / "data").mkdir()
        for part, count in ("train", 21), ("t10k", 5):
            images = struct.pack(">4I", 0x803, count, 8, 8) + noise.randbytes(count * 64)
            labels = struct.pack(">2I", 0x801, count) + bytes(i % 10 for i in range(count))
            (self.folder / "data" / f"{part}-images-idx3-ubyte").write_bytes(images)
            (self.folder / "data" / f"{part}-labels-idx1-ubyte").write_bytes(labels)
        return "--data_dir=data"

    def start_training(self, *command):
        """Returns once the first step's line is out."""
        process = subprocess.Popen(
            [*map(str, command), *ENDLESS, "--display_every=10000000", "--json=run.json"],
            cwd=self.folder,
            env=self.environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        self.addCleanup(process.communicate)
        self.addCleanup(process.terminate)
        self.assertTrue(any(line.startswith("1\timages/sec") for line in process.stdout))
        return process

    def assert_ends_without(self, process, how=signal.SIGKILL):
        """Does that to the last rank, and returns what the job then says."""
        ranks = children_of(process)
        os.kill(ranks[-1], how)
        errors = process.communicate(timeout=30)[1]
        self.assertNotEqual(process.returncode, 0)
        self.assertEqual((self.record()["complete"], self.record()["images_per_sec"]), (False, 0))
        return errors


class TwoGpuTest(GpuMachineTest, RanksTest):
    def setUp(self):
        super().setUp()
        self.answer(cuDeviceGetCount=2, nvmlDeviceGetCount_v2=2)
        self.answer(**cuda_gpu(1, "0000:5e:00.0", 2), **nvml_gpu(1, "0000:5e:00.0", 2))
        self.add_card("0000:5e:00.0")

    def load_standin_nccl(self):
        """The stand-in is built with the sanitizer, whose library must be a program's first."""
        libraries = subprocess.run(
            ["ldd", STANDIN_MULTI_GPU], capture_output=True, text=True
        ).stdout
        sanitizer = next(word for word in libraries.split() if "/libasan" in word)
        self.answer(CNNBENCH_NCCL=STANDIN_MULTI_GPU, ASAN_OPTIONS="detect_leaks=0")
        wrapper = self.folder / "sanitized"
        wrapper.write_text(f'#!/bin/sh\nLD_PRELOAD={sanitizer} exec "{self.program}" "$@"\n')
        wrapper.chmod(0o755)
        self.program = wrapper
