"""Checks the metrics with Prometheus' own promtool, which scripts/test --full fetches."""

import subprocess

import test_gpu_operations
from program import TINY, TOP
from records import HOSTILE


class Metrics(test_gpu_operations.OperationsTest):
    def assert_accepted(self, *flags, status=0):
        validate = ["validate", f"--model={TINY}", "--duration=1", f"--label={HOSTILE}"]
        self.cnnbench(*validate, *flags, "--prometheus=v.prom", status=status)
        result = subprocess.run(
            [TOP / ".tools/prometheus/usr/bin/promtool", "check", "metrics"],
            input=(self.folder / "v.prom").read_bytes(),
            capture_output=True,
        )
        self.assertEqual((result.returncode, result.stdout + result.stderr), (0, b""))
        samples = [
            line for line in (self.folder / "v.prom").read_text().splitlines() if line[0] != "#"
        ]
        self.assertEqual(len({line.rpartition(" ")[0] for line in samples}), len(samples))

    def test_promtool_accepts_one_card_two_cards_a_cpu_and_a_broken_machine(self):
        self.answer(nvmlDeviceGetRemappedRows_0="1 0 0 0", nvmlDeviceGetPcieReplayCounter_0=0)
        self.answer(nvmlEventSetWait_v2=0)
        self.assert_accepted()
        self.assert_accepted("--device=cpu")
        self.add_second_gpu()
        self.assert_accepted()
        self.remove_libraries()
        self.assert_accepted(status=3)
