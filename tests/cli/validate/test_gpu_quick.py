"""`quick` on stand-in cards. They compute on the CPU, so no figure here is that of a GPU."""

import json

from gpu_machine import GpuMachineTest
from program import TINY

QUICK = "quick", f"--model={TINY}", "--duration=0.01", "--num_intra_threads=1"
CLOCK = "cuDeviceGetAttribute_0_13"
MEMORY_CLOCK = "cuDeviceGetAttribute_0_36"
HEAT = 0x20


class Quick(GpuMachineTest):
    def setUp(self):
        super().setUp()
        self.write("proc/meminfo", "MemTotal: 4000000 kB\nMemAvailable: 2000000 kB")
        # Peaks that any CPU passes, so that no verdict depends on this machine's speed.
        self.answer(**{CLOCK: 1, MEMORY_CLOCK: 1}, STANDIN_MEMORY_BYTES=100_000_000)

    def judged(self, verdict, *phrases, flags=()):
        """Returns the screen and the JSON. The last sentence must have the phrases."""
        text = self.cnnbench(*QUICK, *flags, "--json=quick.json").stdout
        result = json.loads((self.folder / "quick.json").read_text())
        self.assertEqual(result["verdict"], verdict, result["summary"])
        self.assertTrue(" ".join(text.split()).endswith(result["summary"]))
        for phrase in phrases:
            self.assertIn(phrase, result["summary"])
        return text, result

    def test_a_healthy_card_is_normal_on_a_basis_that_is_shown(self):
        phrases = "The card looks normal", "matrix products reach", "own speeds are not judged"
        text, result = self.judged("normal", *phrases, flags=["--out=out"])
        self.assertEqual(
            [basis["kind"] for basis in result["bases"]], ["matrix_products", "memory"]
        )
        (row,), (cpu,) = result["rows"], result["cpu_rows"]
        self.assertEqual(row["watts"], 201.5)
        self.assertAlmostEqual(row["times_cpu"], row["images_per_sec"] / cpu["images_per_sec"])
        self.assertAlmostEqual(row["peak_share"] * 2 * 128 * 30 * 1e3 / row["flops_per_sec"], 1)
        self.assertRegex(text, "Images/sec +TFLOP/s +Of peak +Watts +Times CPU\n")
        self.assertEqual(len(self.json("report", "out")["configurations"]), 2)

    def test_a_throttled_card_is_never_normal(self):
        self.answer(nvmlDeviceGetCurrentClocksThrottleReasons_0=HEAT)
        self.judged("disturbed", "may be lower than normal, because heat slowed the card")
        self.answer(**{CLOCK: 2_000_000_000})
        self.judged("slow", "not look normal: fp32 matrix", "likely cause is that heat slowed")

    def test_an_unknown_card_has_nothing_to_be_judged_by(self):
        self.answer(**{CLOCK: 0, MEMORY_CLOCK: 0})
        text, _ = self.judged("unknown", "nothing to judge these speeds by", "this card")
        self.assertNotIn("normal", text)

    def test_a_published_figure_is_shown_with_its_source(self):
        self.answer(STANDIN_NAME="NVIDIA GeForce GTX 1080 Ti", STANDIN_MEMORY_BYTES=10**9)
        flags = "--model=resnet50", "--batch_size=1"
        text, result = self.judged("slow", "of the published 209 images/sec", flags=flags)
        self.assertEqual(result["rows"][0]["published"]["images_per_sec"], 209)
        self.assertRegex(text, r"(?s)Published\n.* 209\n.*Published: resnet50 in fp32.*lambdalabs")

    def test_a_batch_is_halved_until_it_fits(self):
        self.answer(STANDIN_MEMORY_BYTES=60_000_000)
        largest = self.json("plan", "--model=resnet20", "--batch_size=1")["largest_batch_size"]
        (row,) = self.json(*QUICK, "--model=resnet20")["rows"]
        self.assertLess(largest, 128)
        self.assertTrue(largest / 2 < row["batch_size"] <= largest, (largest, row))

    def test_a_gpu_that_cannot_be_used_is_reported_as_by_any_run(self):
        self.remove_libraries()
        run = self.cnnbench(f"--model={TINY}", status=3)
        quick = self.cnnbench(*QUICK, status=3)
        self.assertEqual((quick.stdout, quick.stderr), ("", run.stderr))
