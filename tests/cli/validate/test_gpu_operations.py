"""`validate` as operators use it: sick machines, the flags of a health check, and its outputs."""

import json
import os
import pty
import re
import subprocess
import time

from gpu_machine import GpuMachineTest, cuda_gpu, nvml_gpu
from program import TINY

SHORT = ["validate", f"--model={TINY}", "--duration=0", "--quick"]
SECOND = "0000:5e:00.0"


class OperationsTest(GpuMachineTest):
    def setUp(self):
        super().setUp()
        # Peaks that any CPU passes, so that no verdict depends on this machine's speed.
        self.answer(cuDeviceGetAttribute_0_13=1, cuDeviceGetAttribute_0_36=1)
        self.answer(nvmlDeviceGetMaxPcieLinkGeneration_0=1, nvmlDeviceGetMaxPcieLinkWidth_0=1)
        self.answer(nvmlDeviceGetCurrPcieLinkGeneration_0=1, nvmlDeviceGetCurrPcieLinkWidth_0=1)
        self.environment.pop("SLURM_JOB_ID", None)

    def add_second_gpu(self):
        self.answer(cuDeviceGetCount=2, nvmlDeviceGetCount_v2=2)
        self.answer(**cuda_gpu(1, SECOND, 2), **nvml_gpu(1, SECOND, 2))
        self.answer(cuDeviceGetAttribute_1_13=1, cuDeviceGetAttribute_1_36=1)
        self.add_card(SECOND)


class SickMachines(OperationsTest):
    def test_a_card_that_the_hardware_slows_fails_with_its_figures(self):
        self.answer(nvmlDeviceGetCurrentClocksThrottleReasons_0=0xC8)
        self.answer(nvmlDeviceGetTemperature_0_0=96, nvmlDeviceGetClockInfo_0_1=544)
        checks = self.checks(*SHORT, status=1)
        self.assert_check(checks["power"], "fail", "power brake")
        self.assertEqual(checks["heat"]["figures"], {"temperature_c": 96, "slowed_share": 1})
        self.assertEqual(checks["clocks"]["figures"]["sm_clock_mhz"], 544)

    def test_a_card_that_a_false_sensor_slows_fails_and_the_sensor_is_named(self):
        self.answer(nvmlDeviceGetClockInfo_0_1=210, nvmlDeviceGetMaxClockInfo_0_1=3000)
        self.answer(nvmlDeviceGetEnforcedPowerLimit_0=80000, nvmlDeviceGetTemperature_0_0=45)
        self.answer(nvmlDeviceGetPowerManagementDefaultLimit_0=80000)
        for check, reasons, milliwatts in ("power", 0x4, 600000), ("heat", 0x20, 12000):
            self.answer(nvmlDeviceGetCurrentClocksThrottleReasons_0=reasons)
            self.answer(nvmlDeviceGetPowerUsage_0=milliwatts)
            finding = self.checks(*SHORT, status=1)[check]
            self.assert_check(finding, "fail", "sensor", "firmware")
            self.assertNotRegex(finding["detail"], "airflow|ordinary")

    def test_a_lost_or_unpowered_second_card_fails(self):
        self.add_card(SECOND)
        for status, phrase in (999, "does not answer"), (15, "1 is lost"), (8, "1 is unpowered"):
            self.answer(nvmlDeviceGetCount_v2=2, nvmlDeviceGetHandleByIndex_v2_1=status)
            self.assert_check(self.checks(*SHORT, status=3)["all_cards"], "fail", phrase)
        self.assert_check(self.checks("doctor")["gpu"], "warn", "unpowered")

    def test_a_missing_card_leaves_a_verdict_until_it_is_back(self):
        (self.folder / "v").mkdir()
        self.cnnbench(*SHORT, "--json=v/1.json")
        self.cnnbench(*SHORT, "--num_gpus=2", "--json=v/2.json", "--prometheus=m.prom", status=3)
        self.assertIn("cnnbench_validate_passed 0", (self.folder / "m.prom").read_text())
        (machine,) = self.json("report", "v")["machines"]
        self.assertIn("2 GPUs are asked for", machine["cause"])
        mended = json.loads((self.folder / "v/1.json").read_text())
        mended["environment"]["date"] = time.strftime(
            "%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() + 60)
        )
        (self.folder / "v/3.json").write_text(json.dumps(mended))
        self.assertEqual([m["verdict"] for m in self.json("report", "v")["machines"]], ["pass"])

    def test_an_unusable_card_warns_outside_slurm_and_containers(self):
        self.add_card(SECOND, driver="nouveau")
        self.assert_check(self.checks(*SHORT)["all_cards"], "warn", SECOND, "nouveau")
        self.answer(SLURM_JOB_ID=7)
        self.assert_check(self.checks(*SHORT)["all_cards"], "pass")
        del self.environment["SLURM_JOB_ID"]
        self.write(".dockerenv", "")
        self.assert_check(self.checks(*SHORT)["all_cards"], "pass")

    def test_memory_that_needs_a_reset_or_a_repair_fails(self):
        healthy = dict(self.environment)
        for name, answer, phrase in (
            ("RemappedRows_0", "0 400 0 0", "400 rows"),
            ("RemappedRows_0", "0 1 1 0", "needs a reset"),
            ("SramEccErrorStatus_0", "1", "SRAM"),
            ("FieldValues_0_230", "1", "asks for a reset"),
        ):
            self.environment = healthy | {f"nvmlDeviceGet{name}": answer}
            self.assert_check(self.checks(*SHORT, status=1)["ecc"], "fail", phrase)

    def test_lifetime_counts_replays_and_nvlinks_are_read(self):
        self.answer(
            nvmlDeviceGetTotalEccErrors_0_0_lifetime=9, nvmlDeviceGetPcieReplayCounter_0="1|900"
        )
        self.answer(nvmlDeviceGetTotalEccErrors_0_1_lifetime=2)
        self.answer(nvmlDeviceGetNvLinkState_0_0=1, nvmlDeviceGetNvLinkState_0_1=0)
        checks = self.checks(*SHORT)
        self.assert_check(checks["ecc"], "warn", "life: 2")
        self.assert_check(checks["pcie_replays"], "warn", "899 during")
        self.assert_check(checks["nvlink"], "warn", "1 of 2")

    def test_xids_come_from_the_kernels_log_and_from_nvml(self):
        self.assert_check(self.checks(*SHORT)["xid"], "skip", "dmesg")
        lines = ["4,7,9,-;NVRM: Xid (PCI:0000:3b:00 GPU-I:01): 48, pid=5, name=a, (x): 79"]
        lines += ["4,8,9,-;NVRM: Xid (PCI:0000:5e:00): 79, pid='<unknown>'"]
        self.write("dev/kmsg", "\n".join(lines))
        self.assert_check(
            self.checks(*SHORT)["xid"], "warn", "Xid 48 (a double-bit memory error) b"
        )
        self.answer(nvmlEventSetWait_v2="13|95|0")
        self.assert_check(self.checks(*SHORT, status=1)["xid"], "fail", "Xid 13, 95")

    def test_the_last_line_names_what_was_not_checked(self):
        self.answer(nvmlDeviceGetEccMode_0="0 0")
        self.assert_check(self.checks(*SHORT, "--fail_on_warning")["ecc"], "skip", "ECC is off")
        self.answer(nvmlInit_v2=9)
        summary = self.json(*SHORT)["summary"]
        self.assertRegex(summary, "^PASS.*not checked: .*heat, power, .*ecc, licence")
        self.assertEqual(self.json(*SHORT, "--fail_on_warning", status=1)["verdict"], "incomplete")


class HealthyMachines(OperationsTest):
    def test_mig_instances_skip_the_all_reduce(self):
        self.add_second_gpu()
        self.answer(nvmlDeviceGetMigMode_0="1 1", nvmlDeviceGetMigMode_1="1 1")
        self.assert_check(self.checks(*SHORT[:-1])["all_reduce"], "skip", "MIG")

    def test_a_small_turing_is_known_by_its_pci_device(self):
        self.answer(cuDeviceGetAttribute_0_75=7, cuDeviceGetAttribute_0_76=5)
        for device, has_tensor_cores in ("0x1fb0", False), ("0x21c4", False), ("0x1eb8", True):
            self.write("sys/bus/pci/devices/0000:3b:00.0/device", device)
            (gpu,) = [each for each in self.json("devices")["devices"] if each["kind"] == "gpu"]
            self.assertEqual("peak_fp16_flops_per_sec" in gpu, has_tensor_cores)

    def test_copies_are_held_to_the_narrowest_link_above_the_card(self):
        # These links are so wide that no CPU's copy outruns them.
        self.answer(nvmlDeviceGetCurrPcieLinkGeneration_0=6, nvmlDeviceGetCurrPcieLinkWidth_0=64)
        self.write("sys/devices/0000:3a:00.0/max_link_speed", "64.0 GT/s PCIe")
        self.write("sys/devices/0000:3a:00.0/current_link_width", 32)
        listed, bridge = self.root / "sys/bus/pci/devices", self.root / "sys/devices/0000:3a:00.0"
        card = (listed / "0000:3b:00.0").rename(bridge / "0000:3b:00.0")
        for folder in bridge, card:
            (listed / folder.name).symlink_to(folder)
        self.assertIn("gen 6 x32, the narrowest", self.checks(*SHORT)["host_copies"]["detail"])

    def test_a_run_gives_its_watts_and_its_share_of_the_peak(self):
        self.answer(cuDeviceGetAttribute_0_13=1531000)
        text = self.cnnbench(f"--model={TINY}", "--json=run.json").stdout
        run = json.loads((self.folder / "run.json").read_text())
        self.assertRegex(
            text, r"of the card's peak\nPower: +202 W, \S+ images per joule, at most 60 C"
        )
        self.assertEqual((run["watts"], run["device"]["uuid"][-4:]), (201.5, "ab01"))
        self.assertAlmostEqual(run["images_per_joule"], run["images_per_sec"] / 201.5)
        flops = run["images_per_sec"] * run["step_flops"] / run["config"]["batch_size"]
        self.assertAlmostEqual(run["peak_share"], flops / (2 * 3840 * 1.531e9))
        self.add_second_gpu()
        both = self.json(f"--model={TINY}", "--num_gpus=2", "--variable_update=independent")
        self.assertEqual((both["watts"], both["temperature_c"]), (403, 61))
        del self.environment["nvmlDeviceGetPowerUsage_0"]
        self.assertNotIn("watts", self.json(f"--model={TINY}"))


class Flags(OperationsTest):
    def test_a_quick_verdict_says_so_and_times_no_model(self):
        self.write("proc/meminfo", "MemTotal: 900000 kB\nMemAvailable: 400000 kB")
        result = self.json("validate", "--quick")
        self.assertTrue(result["quick"] and result["summary"].endswith("(quick check)"))
        self.assertRegex(result["summary"], "not checked: .*model_speed")
        self.assert_refused([*SHORT, "--min_images_per_sec=1"], "--quick times no model")

    def test_expectations_of_the_card(self):
        self.checks(*SHORT, "--expect_gpu=p40", "--require_ecc")
        self.assert_check(self.checks(*SHORT, "--expect_gpu=T4", status=1)["expected_gpu"], "fail")
        self.assert_refused([*SHORT, "--device=cpu", "--require_ecc"], "--require_ecc")

    def test_a_warning_fails_on_request_and_quiet_prints_one_line(self):
        self.answer(nvmlDeviceGetCurrentClocksThrottleReasons_0=0x20)
        self.assertRegex(self.cnnbench(*SHORT, "--quiet").stdout, r"\APASS: .*heat.*\n\Z")
        result = self.cnnbench(*SHORT, "--quiet", "--fail_on_warning", "--junit=v.xml", status=1)
        self.assertRegex(result.stdout, r"\AFAIL: heat warned: .*\n\Z")
        self.assertIn("<failure", (self.folder / "v.xml").read_text())

    def test_a_duration_takes_a_unit(self):
        for text, seconds in ("30m", 1800), ("1.5h", 5400), ("45s", 45), ("45", 45):
            with self.start(*SHORT, f"--duration={text}") as process:
                self.assertIn(f"burn-in of {seconds} s", process.stdout.readline())
                process.kill()
        for text in "m", "3d", "200h", "nan":
            self.assert_refused([*SHORT, f"--duration={text}"], "--duration")


class Outputs(OperationsTest):
    def on_a_terminal(self, *arguments, **environment):
        ours, theirs = pty.openpty()
        environment = self.environment | {"TERM": "xterm", "NO_COLOR": ""} | environment
        with subprocess.Popen(
            [self.program, *arguments],
            cwd=self.folder,
            env=environment,
            stdout=theirs,
            stderr=theirs,
        ):
            os.close(theirs)
            shown = b""
            while not re.search(rb"(PASS|FAIL|INCOMPLETE)\S*: .*\n", shown):
                shown += os.read(ours, 65536)
        os.close(ours)
        return shown.decode()

    def test_a_terminal_shows_each_check_once_as_it_ends(self):
        shown = self.on_a_terminal(*SHORT, "--duration=2")
        burning = re.search(r"Burning in, 0:0\d left, 60 C, 0 errors", shown).start()
        self.assertLess(shown.index("\x1b[32mpass\x1b[0m  gemm_fp32"), burning)
        self.assertGreater(shown.index("  burn_in"), burning)
        self.assertEqual(shown.count("  memory_pattern"), 1)
        self.assertNotIn("\x1b", self.on_a_terminal(*SHORT, NO_COLOR="1"))

    def test_metrics_follow_the_verdict(self):
        self.answer(nvmlDeviceGetRemappedRows_0="0 400 0 0")
        self.cnnbench(*SHORT, "--prometheus=v.prom", '--label=a"\\b', status=1)
        metrics = (self.folder / "v.prom").read_text()
        for pattern in (
            r"^cnnbench_validate_passed 0$",
            r'^cnnbench_check_status\{device="gpu:0",.*check="ecc",status="fail"\} 1$',
            r"^cnnbench_clocks_sm_clock_hertz\{.*\} 1500000000$",
            r'machine="a\\"\\\\b"',
        ):
            self.assertRegex(metrics, "(?m)" + pattern)

    def test_report_gives_each_machine_its_newest_verdict(self):
        (self.folder / "v").mkdir()
        self.cnnbench(*SHORT[:-1], "--label=sound", "--json=v/1.json")
        self.cnnbench(*SHORT, "--label=mended", "--json=v/2.json")
        self.answer(nvmlDeviceGetCurrentClocksThrottleReasons_0=0x48)
        for name in "hot", "mended":
            verdict = self.json(*SHORT, f"--label={name}", status=1)
            verdict["environment"]["date"] = "2020-01-01T00:00:00Z"
            (self.folder / "v" / f"{name}.json").write_text(json.dumps(verdict))
        self.remove_libraries()
        self.cnnbench(*SHORT, "--label=no driver", "--json=v/3.json", status=3)
        machines = self.json("report", "v", "--html=page.html")["machines"]
        self.assertEqual(
            [(machine["name"], machine["verdict"], machine["checks"]) for machine in machines],
            [
                ("hot", "fail", "heat"),
                ("no driver", "fail", "driver_library"),
                ("mended", "pass", ""),
                ("sound", "pass", ""),
            ],
        )
        self.assertIn("airflow", machines[0]["cause"])
        self.assertIn("1 machine: 1 passed", self.cnnbench("report", "v/2.json").stdout)
        self.assert_refused(["report", "v/2.json", "--svg=-"], "have none")
