"""`validate`, `sweep` and `report` on several GPUs."""

import json

from program import TINY
from ranks import TwoGpuTest, needs_standin
from records import record

QUICK = ["validate", f"--model={TINY}", "--duration=0"]


class ValidateAll(TwoGpuTest):
    def setUp(self):
        super().setUp()
        # Peaks that any CPU passes, so that no verdict depends on this machine's speed.
        for gpu in 0, 1:
            self.answer(**{f"cuDeviceGetAttribute_{gpu}_{clock}": 1 for clock in (13, 36)})

    @needs_standin
    def test_a_fault_of_either_gpu_or_of_their_sums_fails_the_machine(self):
        self.load_standin_nccl()
        self.answer(nvmlDeviceGetTotalEccErrors_1_1="0|2", STANDIN_NCCL_FAULT="wrong_sum")
        result = self.json(*QUICK, status=1)
        checks = {check["name"]: check for check in result["checks"]}
        self.assertEqual(len(checks), len(result["checks"]))
        self.assert_check(checks["burn_in"], "pass")
        self.assert_check(checks["ecc"], "fail", "gpu:1: uncorrected")
        self.assert_check(checks["all_reduce"], "fail", "gpu:1: 1 of the sums")
        self.assertIn("slowest_over_fastest", checks["alike"]["figures"])
        self.assertEqual([gpu["verdict"] for gpu in result["devices"]], ["pass", "fail"])
        figures = result["devices"][0]["checks"][-1]["figures"]
        self.assertEqual(figures["bus_bytes_per_sec"], figures["bytes"] / figures["seconds"])

    def test_a_gpu_that_does_not_open_leaves_the_other_its_verdict(self):
        self.answer(nvmlDeviceGetComputeMode_0=2)
        result = self.json(*QUICK, status=3)
        self.assertRegex(result["summary"], "^FAIL: .*gpu:0: .*prohibited")
        self.assertEqual([gpu["verdict"] for gpu in result["devices"]], ["fail", "pass"])

    def test_a_floor_needs_an_all_reduce(self):
        floor = "--min_all_reduce_gb_per_sec=1"
        self.assertIn("all_reduce did not run", self.json(*QUICK, floor, status=1)["summary"])
        self.assert_refused([*QUICK, floor, "--device=gpu:1"], "several GPUs")
        self.assertIn("3 GPUs", self.cnnbench(*QUICK, "--num_gpus=3", status=3).stdout)


class Scaling(TwoGpuTest):
    def test_a_sweep_runs_each_count_and_keeps_its_runs(self):
        flags = ["sweep", f"--model={TINY}", "--batch_size=2", "--num_batches=2", "--repeat=1"]
        flags += ["--variable_update=independent", "--num_gpus=1,2,3", "--out=runs"]
        one, two, three = self.json(*flags, status=1)["configurations"]
        self.assertEqual([row["batch_size"] for row in (one, two, three)], [2, 4, 6])
        self.assertAlmostEqual(
            two["scaling_efficiency"], two["images_per_sec"] / one["images_per_sec"] / 2
        )
        self.assertIn("3 GPUs are asked for", three["remark"])
        self.assertIn("Keeping 2 finished runs", self.cnnbench(*flags, status=1).stdout)

    def test_efficiency_is_against_one_such_card_with_the_same_batch(self):
        runs = [record(100), record(900, card="Tesla T4"), record(500, batch_size=32)]
        runs += [record(360, batch_size=32, num_devices=4), record(1, batch_size=32, num_devices=2)]
        (self.folder / "runs").mkdir()
        for number, run in enumerate(runs):
            (self.folder / "runs" / f"{number}.json").write_text(json.dumps(run))
        rows = self.json("report", "runs")["configurations"]
        found = {row["device"]: row["scaling_efficiency"] for row in rows if row["num_devices"] > 1}
        self.assertAlmostEqual(found.pop("4 x Tesla P40"), 0.9)
        self.assertEqual(found, {"2 x Tesla P40": None})
        self.assertRegex(self.cnnbench("report", "runs").stdout, r"4 x Tesla P40 .* 90\.0%")
