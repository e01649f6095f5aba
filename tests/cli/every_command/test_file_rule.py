"""No output replaces an input, and no way of stopping loses a result."""

import json
import shutil
import signal
import subprocess
import time

from program import INTERRUPTS, PROGRAM, TINY, ProgramTest, not_under_wine
from records import record, save

RUN = [f"--model={TINY}", "--device=cpu", "--batch_size=2", "--num_intra_threads=1"]
ENDLESS = [*RUN, "--num_batches=10000000", "--json=run.json"]


class Outputs(ProgramTest):
    def assert_kept(self, *arguments):
        before = {path: path.read_bytes() for path in self.folder.rglob("*") if path.is_file()}
        self.assert_refused(arguments, "would replace")
        self.assertEqual({path: path.read_bytes() for path in before}, before)

    def test_a_flag_that_swallows_the_first_input(self):
        save(self.folder / "runs", record(1), record(2), record(3))
        (self.folder / "a.out").write_text("Model: m\nBatch size: 8 global\ntotal images/sec: 1.00")
        self.assert_kept("report", "--json", "runs/0.json", "runs/1.json")
        self.assert_kept("report", "--csv", "a.out", "runs")
        self.assert_kept("speedup", "--json", "runs/0.json", "runs/1.json")
        self.assert_kept("compare", "--json", "runs/0.json", "runs/1.json", "runs/2.json")
        (self.folder / "runs" / "torn.json").write_text('{"format": 1, "co')
        self.assert_kept("report", "--json", "runs/torn.json", "runs/1.json")
        for _ in range(2):
            self.cnnbench("report", "--json", "runs/table.json", "runs/1.json")

    def test_every_command_keeps_its_model_and_its_flag_file(self):
        shutil.copy(TINY, self.folder / "m.json")
        (self.folder / "flags").write_text("--json=./flags")
        for command in (
            [],
            ["plan"],
            ["check"],
            ["validate"],
            ["speedup"],
            ["quick"],
            ["sweep", "--out=o"],
        ):
            self.assert_kept(*command, "--model=m.json", "--json=./m.json")
        for command in ("models", "devices", "doctor", "report", "compare"):
            self.assert_kept(command, "--flagfile=flags")
        self.assert_kept("sweep", "--out=o", "--model=lenet,m.json", "--json=m.json")
        self.assert_kept("--model=m.json", "--trace_file=m.json")

    @not_under_wine("Unix links")
    def test_links_are_resolved(self):
        shutil.copy(TINY, self.folder / "m.json")
        (self.folder / "soft").symlink_to("m.json")
        (self.folder / "hard").hardlink_to(self.folder / "m.json")
        for link in ("soft", "hard"):
            self.assert_kept("plan", "--model=m.json", f"--json={link}")

    def test_the_files_of_a_baseline_and_of_a_sweep_are_kept(self):
        self.cnnbench(*RUN, "--benchmark_log_dir=logs")
        self.assert_kept(*RUN, "--baseline=logs", "--benchmark_log_dir=logs")
        self.assert_kept(*RUN, "--baseline=logs", "--dump_step=logs/metric.log")
        self.assert_kept("report", "logs/benchmark_run.log", "--json=logs/metric.log")
        sweep = ["sweep", *RUN, "--repeat=1", "--out=logs"]
        self.assert_kept(*sweep, "--json=logs/tiny_b2_fp32_cpu_run1.json")


class Stopping(ProgramTest):
    def start(self, *arguments):
        process = subprocess.Popen([PROGRAM, *arguments], cwd=self.folder, stdout=subprocess.PIPE)
        self.addCleanup(process.wait)
        self.addCleanup(process.stdout.close)
        self.addCleanup(process.kill)
        process.stdout.readline()
        return process

    def stored(self):
        return json.loads((self.folder / "run.json").read_text())

    def test_a_second_sweep_into_a_folder_is_refused_until_the_first_has_gone(self):
        sweep = ["sweep", *RUN, "--out=out", "--num_batches=2"]
        first = self.start(*sweep, "--repeat=1000")
        self.assert_refused([*sweep, "--repeat=1"], "another sweep")
        first.kill()
        first.wait()
        self.cnnbench(*sweep, "--repeat=1")

    def test_a_sweep_that_is_killed_while_it_starts_a_run_leaves_no_process(self):
        """A run that outlived its sweep would hold the pipe open."""
        for attempt in range(20):
            sweep = [PROGRAM, "sweep", *RUN, "--num_batches=2", "--repeat=99", f"--out={attempt}"]
            with subprocess.Popen(
                sweep, cwd=self.folder, stdout=subprocess.PIPE, stderr=subprocess.PIPE
            ) as process:
                first_run = process.stdout.readline()
                time.sleep(attempt * 0.002)
                process.kill()
                process.communicate(timeout=30)
            self.assertIn(b"images/sec", first_run)

    def test_a_closed_pipe_leaves_the_record(self):
        run = self.start(*ENDLESS)
        run.stdout.close()
        self.assertEqual((run.wait(), self.stored()["complete"]), (128 + signal.SIGPIPE, False))

    @not_under_wine("/dev/full")
    def test_a_full_disk_under_the_text_leaves_the_record(self):
        with open("/dev/full", "w") as full:
            run = subprocess.run([PROGRAM, *ENDLESS], cwd=self.folder, stdout=full, stderr=full)
        self.assertEqual((run.returncode, self.stored()["complete"]), (2, False))

    @not_under_wine("SIGHUP")
    def test_a_hang_up_leaves_the_record(self):
        run = self.start(*ENDLESS)
        run.send_signal(signal.SIGHUP)
        run.communicate()
        self.assertEqual((run.returncode, self.stored()["complete"]), (128 + signal.SIGHUP, False))

    def test_validate_leaves_its_verdict_when_interrupted_at_once(self):
        """The message about a flag that it ignores is its first sign of life."""
        flags = ["validate", "--device=cpu", "--xla", "--json=run.json"]
        with subprocess.Popen(
            [PROGRAM, *flags], cwd=self.folder, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
        ) as run:
            run.stderr.readline()
            run.send_signal(INTERRUPTS[-1])
        self.assertEqual(self.stored()["verdict"], "incomplete")
