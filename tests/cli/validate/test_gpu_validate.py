import json
import signal
from xml.etree import ElementTree

from gpu_machine import GpuMachineTest
from program import TINY

QUICK = ["validate", f"--model={TINY}", "--duration=0", "--num_intra_threads=1"]
CPU = [*QUICK, "--device=cpu"]


class Validate(GpuMachineTest):
    def setUp(self):
        super().setUp()
        # Peaks that any CPU passes, so that no verdict depends on this machine's speed.
        self.answer(cuDeviceGetAttribute_0_13=1, cuDeviceGetAttribute_0_36=1)

    def test_a_healthy_card_passes_and_says_what_it_skipped(self):
        checks = self.checks(*QUICK)
        for name in ("training_step", "memory_pattern", "burn_in", "gemm_fp32", "memory_bandwidth"):
            self.assert_check(checks[name], "pass")
        for name in ("heat", "power", "clocks", "neighbours", "ecc", "licence"):
            self.assert_check(checks[name], "pass")
        self.assert_check(checks["pcie_link"], "pass", "gen 3 x16 under load")
        self.assert_check(checks["gemm_bf16"], "skip", "only fp32")
        self.assertAlmostEqual(
            checks["memory_pattern"]["figures"]["tested_bytes"], 97.28e6, delta=8
        )

    def test_one_verdict_drives_text_json_junit_and_status(self):
        self.answer(
            cuDeviceGetAttribute_0_13=2_000_000_000, cuDeviceGetName_0='<P40> & "\x01\udcff'
        )
        self.answer(nvmlDeviceGetCurrentClocksThrottleReasons_0=128)
        self.answer(nvmlDeviceGetTotalEccErrors_0_1="0|2")
        with self.start(*QUICK, "--json=v.json", "--junit=v.xml") as process:
            last_line = process.stdout.buffer.read().splitlines()[-1].decode()
        result = json.loads((self.folder / "v.json").read_text())
        self.assertEqual((process.returncode, result["verdict"]), (1, "fail"))
        self.assertEqual(last_line, result["summary"])
        self.assertRegex(last_line, "^FAIL: gemm_fp32: .*power brake")
        suite = ElementTree.parse(self.folder / "v.xml").find("testsuite")
        self.assertIn('<P40> & "', suite.find("*[@name='card']/system-out").text)
        for status, element, count in (
            ("fail", "failure", "failures"),
            ("skip", "skipped", "skipped"),
        ):
            names = [check["name"] for check in result["checks"] if check["status"] == status]
            self.assertEqual([case.get("name") for case in suite.findall(f"*[{element}]")], names)
            self.assertEqual(int(suite.get(count)), len(names))
        self.assertEqual(
            [case.get("name") for case in suite.findall("*[failure]")],
            ["gemm_fp32", "power", "ecc"],
        )

    def test_an_unlicensed_vgpu_fails_while_it_is_fast(self):
        self.answer(
            nvmlDeviceGetVirtualizationMode_0=2, nvmlDeviceGetGridLicensableFeatures_v4_0="1 0"
        )
        checks = self.checks(*QUICK, status=1)
        self.assert_check(checks["gemm_fp32"], "pass")
        self.assert_check(checks["licence"], "fail", "nvidia-gridd")

    def test_the_cpu_gets_the_checks_that_apply_and_the_floor(self):
        checks = self.checks(*CPU, "--min_images_per_sec=1e12", status=1)
        self.assert_check(checks["burn_in"], "pass", "same bits")
        self.assert_check(checks["gemm_fp32"], "skip", "FLOP/s", "no peak")
        self.assert_check(checks["model_speed"], "fail", "below the floor")
        self.assertNotIn("heat", checks)

    def test_a_baseline_sets_the_work_and_a_floor(self):
        base = self.json(f"--model={TINY}", "--device=cpu", "--batch_size=3", "--optimizer=adam")
        for speed, status, word in ((1e12, 1, "slower"), (1e-3, 0, "faster")):
            invented = base | {"images_per_sec": speed, "step_seconds": []}
            (self.folder / "base.json").write_text(json.dumps(invented))
            checks = self.checks(*CPU, "--baseline=base.json", status=status)
            self.assertEqual(checks["model_speed"]["figures"]["batch_size"], 3)
            self.assert_check(checks["baseline"], "fail" if status else "pass", word)
        self.assert_refused(
            [*CPU, "--baseline=base.json", "--batch_size=4"], "batch size 3 against 4"
        )
        self.assert_refused([*CPU, "--baseline=base.json", "--junit=base.json"], "would replace")

    def test_a_baseline_of_a_model_file_asks_for_that_file(self):
        self.cnnbench(f"--model={TINY}", "--device=cpu", "--num_batches=1", "--json=tiny.json")
        self.assert_refused(["validate", "--baseline=tiny.json"], "'tiny'", "--model=FILE.json")

    def test_a_check_that_lacks_memory_is_no_pass(self):
        self.write("proc/meminfo", "MemTotal: 400000 kB\nMemAvailable: 20000 kB")
        result = self.json("validate", "--duration=0", "--junit=v.xml", status=4)
        self.assertEqual(result["verdict"], "incomplete")
        self.assertIn("training_step did not run", result["summary"])
        self.assertIn("<error", (self.folder / "v.xml").read_text())

    def test_an_interrupt_is_no_pass(self):
        with self.start(*QUICK, "--duration=600", "--json=v.json") as process:
            self.assertIn("Validating", process.stdout.readline())
            process.send_signal(signal.SIGTERM)
            self.assertIn("INCOMPLETE: interrupted", process.stdout.read())
        self.assertEqual(process.returncode, 128 + signal.SIGTERM)
        self.assertEqual(json.loads((self.folder / "v.json").read_text())["verdict"], "incomplete")

    def test_bad_flags_are_refused_before_any_work(self):
        for flags, phrase in (
            (["--duration=-1"], "--duration"),
            (["--device=reference"], "reference"),
            (["--junit=absent/v.xml"], "absent"),
            (["--junit=v", "--json=v"], "both name"),
            (["--baseline=absent.json"], "absent.json"),
            (["--precision=fp16"], "only fp32"),
            (["--device=cpu", "--min_pcie_width=8"], "--min_pcie_width"),
        ):
            self.assert_refused([*QUICK, *flags], phrase)
