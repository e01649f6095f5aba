"""A made-up GPU machine without Microsoft's runtime: cards in the registry, and stand-in DLLs."""

import shutil
import subprocess

from gpu_machine import GIB, GpuChecks, cuda_gpu, nvml_gpu
from program import TINY, TOP
from unzipped import BUILD, RUN, UnzippedTest

STANDINS = BUILD / "tests" / "windows"
VALIDATE = ["validate", f"--model={TINY}", "--duration=0"]
PCI = r"HKEY_LOCAL_MACHINE\System\CurrentControlSet\Enum\PCI"
# The keys of devpkey.h.
DEVICE = "a45c254e-df1c-4efd-8020-67d146a850e0"
PROPERTIES = {
    "name": (DEVICE, 2),
    "ids": (DEVICE, 3),
    "service": (DEVICE, 6),
    "bus": (DEVICE, 23),
    "problem": ("4340a6c5-93fa-4706-972c-7b648008a5a7", 3),
    "version": ("a8b865dd-2e3d-4094-ad97-e593a70c75d6", 3),
}
P40 = {"name": "NVIDIA Tesla P40", "service": "nvlddmkm", "version": "31.0.15.5178", "bus": 0x3B}


def registry_lines(number, card):
    key = rf"{PCI}\VEN_10DE&DEV_1B38\{number}"
    yield f'[{key}]\n"ClassGUID"="{{4d36e968-e325-11ce-bfc1-08002be10318}}"'
    ids = "PCI\\VEN_10DE&DEV_1B38&REV_A1\0PCI\\VEN_10DE&DEV_1B38&CC_030200\0"
    for name, value in ({"ids": ids} | card).items():
        is_text = isinstance(value, str)
        data = (value + "\0").encode("utf-16-le") if is_text else value.to_bytes(4, "little")
        yield r"[{}\Properties\{{{}}}\{:04X}]".format(key, *PROPERTIES[name])
        yield f"@=hex(ffff00{'12' if is_text else '07'}):{data.hex(',')}"


class WindowsGpuTest(GpuChecks, UnzippedTest):
    def setUp(self):
        super().setUp()
        self.remove_runtime()
        for name in ("nvcuda.dll", "nvml.dll"):
            self.add(".", STANDINS / "libstandin_driver.dll", name=name)
        # The stand-in module computes on the CPU, so it alone is given that runtime.
        self.add("cuda12", STANDINS / "libstandin_module.dll", name="cnnbench_cuda12.dll")
        self.add("cuda12", BUILD / "cpu" / "dnnl.dll", *(BUILD / "runtime").iterdir())
        shutil.rmtree(self.home / "cpu")
        self.answer(cuDriverGetVersion=12040, STANDIN_MEMORY_BYTES=100_000_000)
        self.add_gpu(0, "0000:3b:00.0")
        self.addCleanup(self.set_cards)
        self.set_cards(P40)

    def add_gpu(self, index, address):
        self.answer(**cuda_gpu(index, address, index + 1), **nvml_gpu(index, address, index + 1))
        self.answer(cuDeviceGetCount=index + 1, nvmlDeviceGetCount_v2=index + 1)
        # It is under TCC, with peaks that any CPU passes.
        self.answer(**{f"cuDeviceGetAttribute_{index}_{key}": 1 for key in (35, 13, 36)})

    def set_cards(self, *cards):
        lines = ["Windows Registry Editor Version 5.00", f"[-{PCI}]"]
        lines += [line for each in enumerate(cards) for line in registry_lines(*each)]
        (self.folder / "cards.reg").write_text("\n".join(lines) + "\n", encoding="utf-16")
        command = [BUILD / "wine", "reg", "import", "cards.reg"]
        subprocess.run(command, cwd=self.folder, check=True, capture_output=True)

    def use_wddm(self):
        self.answer(cuDeviceGetAttribute_0_35=0, nvmlDeviceGetDriverModel_0="0 0")


class Doctor(WindowsGpuTest):
    def test_a_working_card_needs_only_the_driver(self):
        checks = self.checks("doctor")
        self.assertEqual({check["status"] for check in checks.values()}, {"pass"})
        self.assert_check(checks["kernel_driver"], "pass", "551.78")
        self.assert_check(checks["gpu"], "pass", "under TCC")
        self.assert_check(checks["module"], "pass", r"显卡 测试\cuda12\cnnbench_cuda12.dll")
        self.assertEqual(self.json(*RUN)["device"]["driver_model"], "TCC")

    def test_a_card_without_a_driver_is_found_and_never_gives_a_cpu_result(self):
        self.set_cards({"name": "3D Video Controller", "problem": 28, "bus": 0x3B})
        for name in ("nvcuda.dll", "nvml.dll"):
            (self.home / name).unlink()
        _, card = self.json("devices")["devices"]
        self.assertEqual((card["pci_address"], card["problem_code"]), ("0000:3b:00.0", 28))
        self.assert_check(self.checks("doctor", status=3)["kernel_driver"], "fail", "code 28")
        self.assert_refused(RUN, "code 28", "527.41", status=3)

    def test_a_stopped_card_is_listed_beside_one_that_works(self):
        self.set_cards(P40 | {"bus": 1}, P40 | {"bus": 2, "problem": 43})
        _, working, stopped = self.json("devices")["devices"]
        self.assertEqual((working["usable"], working["driver_model"]), (True, "TCC"))
        self.assertIn("code 43", stopped["problem"])

    def test_a_missing_dll_is_named_with_the_one_that_needs_it(self):
        for name, phrase in (
            ("msvcp140.dll", "dnnl.dll needs msvcp140.dll, which is missing"),
            ("dnnl.dll", "cnnbench_cuda12.dll needs dnnl.dll, which is missing"),
            ("cnnbench_cuda12.dll", "not in the program's folder"),
        ):
            (self.home / "cuda12" / name).unlink()
            detail = self.checks("doctor", status=3)["module"]["detail"]
            self.assertIn(phrase, detail.lower())
            self.assertNotIn("scripts/", detail)

    def test_the_desktop_is_no_neighbour_and_a_computing_process_is(self):
        self.use_wddm()
        self.answer(nvmlDeviceGetMemoryInfo_v2_0=f"{24 * GIB} {21 * GIB} {3 * GIB}")
        self.answer(nvmlDeviceGetUtilizationRates_0=30)
        self.answer(nvmlDeviceGetComputeRunningProcesses_v3_0="2 9001 9002")
        self.answer(nvmlDeviceGetGraphicsRunningProcesses_v3_0="2 9001 9002")
        self.assert_check(self.checks("doctor")["gpu"], "pass", "under WDDM")
        self.answer(nvmlDeviceGetGraphicsRunningProcesses_v3_0="1 9001")
        self.assert_check(self.checks("doctor")["gpu"], "warn", "PID 9002,")

    def test_a_run_that_spills_into_system_memory_gets_a_note(self):
        self.use_wddm()
        self.add(".", STANDINS / "libstandin_dxgi.dll", name="dxgi.dll")
        self.answer(cuDeviceGetLuid_0=77)
        for card, host, spills in ((3, 0, False), (3, 1, True), (5, 0, True)):
            self.answer(STANDIN_VIDEO_MEMORY=f"{card * GIB} {4 * GIB} {host * GIB + 9000}")
            notes = " ".join(self.json(*RUN)["notes"])
            self.assertEqual("1.00 GiB of this run into system memory" in notes, spills, notes)
        checks = self.checks(*VALIDATE)
        self.assert_check(checks["memory_pattern"], "warn", "system memory")
        self.assertIn("system memory", checks["model_speed"]["detail"])


class Validate(WindowsGpuTest):
    def test_a_healthy_card_passes_and_a_fault_gets_windows_fix(self):
        self.assert_check(self.checks(*VALIDATE)["burn_in"], "pass")
        self.answer(nvmlDeviceGetGridLicensableFeatures_v4_0="1 0")
        self.answer(nvmlDeviceGetEnforcedPowerLimit_0=125000, nvmlDeviceGetPowerUsage_0=124000)
        self.answer(nvmlDeviceGetCurrentClocksThrottleReasons_0=4)
        checks = self.checks(*VALIDATE, status=1)
        self.assert_check(checks["licence"], "fail", "Display Container")
        self.assert_check(checks["power"], "warn", "-pl 250' as an administrator")

    def test_each_of_two_gpus_gets_its_verdict(self):
        self.add_gpu(1, "0000:af:00.0")
        self.answer(nvmlDeviceGetTotalEccErrors_1_1="0|2")
        result = self.json(*VALIDATE, status=1)
        self.assertEqual([gpu["verdict"] for gpu in result["devices"]], ["pass", "fail"])
        checks = {check["name"]: check for check in result["checks"]}
        self.assert_check(checks["all_reduce"], "skip")

    def test_the_proof_of_a_broken_machine_is_one_file_that_says_so(self):
        self.answer(STANDIN_REFUSAL="error 46")
        script = (TOP / "scripts" / "prove.cmd").read_text()
        (self.home / "prove.cmd").write_text(script, newline="\r\n")
        before = set(self.home.iterdir())
        command = [BUILD / "wine", "cmd", "/c", f"{self.home.name}\\prove.cmd"]
        result = subprocess.run(
            command, cwd=self.folder, env=self.environment, input=b"\n", capture_output=True
        )
        self.assertEqual(result.returncode, 3, result.stdout)
        (proof,) = set(self.home.iterdir()) - before
        self.assertRegex(
            proof.read_text(), "(?s)error 46.*FAIL  cnnbench doctor \n1 passed, 1 failed"
        )
