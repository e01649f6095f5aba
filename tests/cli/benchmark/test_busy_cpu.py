import json
import os
import resource
import signal
import subprocess
import time

from program import PROGRAM, TINY, ProgramTest

RUN = [f"--model={TINY}", "--device=cpu", "--batch_size=2"]


class BusyCpu(ProgramTest):
    def disturbed_run(self, disturb, **options):
        command = [
            PROGRAM,
            *RUN,
            "--num_batches=10000000",
            "--display_every=10000",
            "--json=r.json",
        ]
        with subprocess.Popen(command, cwd=self.folder, stdout=subprocess.PIPE, **options) as run:
            next(line for line in run.stdout if b"images/sec" in line)
            disturb(run)
            run.terminate()
            run.communicate()
        return json.loads((self.folder / "r.json").read_text())

    def test_spins_are_short_unless_the_user_says_how_long(self):
        for variables, spins in (({}, 10000), ({"GOMP_SPINCOUNT": "77"}, 77)):
            settings = self.cnnbench("models", OMP_DISPLAY_ENV="verbose", **variables).stderr
            self.assertIn(f"GOMP_SPINCOUNT = '{spins}'", settings)

    def test_a_run_beside_a_spinning_process_says_so(self):
        def pin():
            os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})

        with subprocess.Popen(["sh", "-c", "while :; do :; done"], preexec_fn=pin) as spinner:
            try:
                record = self.disturbed_run(lambda _: time.sleep(0.5), preexec_fn=pin)
            finally:
                spinner.kill()
        self.assertGreater(record["cpu_wait_share"], 0.3)
        self.assertIn("CPU was contended", " ".join(record["notes"]))
        self.assertNotIn("suspended_seconds", record)

    def test_a_suspended_run_says_so(self):
        def suspend(run):
            run.send_signal(signal.SIGSTOP)
            time.sleep(1.5)
            run.send_signal(signal.SIGCONT)

        record = self.disturbed_run(suspend)
        self.assertGreater(record["suspended_seconds"], 1.2)
        self.assertIn("was suspended", " ".join(record["notes"]))

    def test_threads_that_cannot_start_are_a_lack_of_memory_and_no_regression(self):
        result = subprocess.run(
            [PROGRAM, *RUN, "--num_intra_threads=500"],
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (2**29, 2**29)),
            capture_output=True,
            text=True,
        )
        self.assertEqual(result.returncode, 4, result.stderr)
        self.assertIn("cannot start its threads", result.stderr)
