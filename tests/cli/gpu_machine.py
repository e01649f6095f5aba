"""A made-up GPU machine: a sysfs tree, and the stand-in libraries of tests/standin/driver."""

import os
import shutil
import subprocess

from program import PROGRAM, ProgramTest

STANDINS = PROGRAM.parent / "tests" / "driver"
RELEASE = "550.54.15"
GIB = 1 << 30
WINDOWS = "\n".join(
    ["0xb7000000 0xb7ffffff 0x40200", "0x3800000000 0x3fffffffff 0x14220c", "0x0 0x0 0x0"]
    + ["0x4000000000 0x4001ffffff 0x14220c", "0x0 0x0 0x0", "0x0 0x0 0x0"]
)


def cuda_gpu(index, address, uuid, name="Tesla P40"):
    properties = {75: 6, 76: 1, 16: 30, 13: 1531000, 36: 3615000, 37: 384}
    return {
        f"cuDeviceGetName_{index}": name,
        f"cuDeviceGetPCIBusId_{index}": address.upper(),
        f"cuDeviceGetUuid_v2_{index}": uuid,
        f"cuDeviceTotalMem_v2_{index}": 22 * GIB,
        **{f"cuDeviceGetAttribute_{index}_{key}": value for key, value in properties.items()},
    }


def nvml_gpu(index, address, uuid, name="Tesla P40"):
    answers = {
        "Name_{}": name,
        "UUID_{}": f"GPU-abababab-abab-abab-abab-ababababab{uuid:02x}",
        "PciInfo_v3_{}": "0000" + address.upper(),
        "MemoryInfo_v2_{}": f"{24 * GIB} {23 * GIB} 0",
        "UtilizationRates_{}": 0,
        "ComputeRunningProcesses_v3_{}": 0,
        "EccMode_{}": "1 1",
        "TotalEccErrors_{}_0": 0,
        "TotalEccErrors_{}_1": 0,
        "ClockInfo_{}_1": 1500,
        "ClockInfo_{}_2": 3615,
        "MaxClockInfo_{}_1": 1531,
        "MaxClockInfo_{}_2": 3615,
        "Temperature_{}_0": 60 + index,
        "PowerUsage_{}": 201500,
        "EnforcedPowerLimit_{}": 250000,
        "PowerManagementDefaultLimit_{}": 250000,
        "CurrPcieLinkGeneration_{}": "1|3",
        "CurrPcieLinkWidth_{}": 16,
        "MaxPcieLinkGeneration_{}": 3,
        "MaxPcieLinkWidth_{}": 16,
        "CurrentClocksThrottleReasons_{}": 0,
    }
    return {"nvmlDeviceGet" + key.format(index): value for key, value in answers.items()}


class GpuChecks(ProgramTest):
    """Sets what the stand-in driver answers, and reads the checks of doctor and validate."""

    def answer(self, **answers):
        self.environment |= {name: str(value) for name, value in answers.items()}

    def checks(self, *arguments, status=0):
        result = self.json(*arguments, status=status)
        self.assertEqual(result["verdict"] == "pass", status == 0)
        self.assertEqual(result["exit_status"], status)
        return {check["name"]: check for check in result["checks"]}

    def assert_check(self, check, status, *phrases):
        self.assertEqual(check["status"], status, check)
        for phrase in phrases:
            self.assertIn(phrase, check["detail"])


class GpuMachineTest(GpuChecks):
    """Each test starts with one working card, and a copy of the program with no real module."""

    def setUp(self):
        super().setUp()
        self.root = self.folder / "root"
        self.libraries = self.folder / "lib"
        self.libraries.mkdir()
        self.program = shutil.copy(PROGRAM, self.folder)
        self.module = self.folder / "libcnnbench_cuda12.so"
        self.module.symlink_to(STANDINS / "libstandin_module.so")
        real = shutil.copy(
            STANDINS / "libstandin_driver.so", self.libraries / f"libcuda.so.{RELEASE}"
        )
        for name in ("libcuda.so.1", "libnvidia-ml.so.1"):
            (self.libraries / name).symlink_to(real)
        for name in ("CUDA_VISIBLE_DEVICES", "CNNBENCH_CUDA_MAJOR", "CNNBENCH_CUDA_LIBS"):
            self.environment.pop(name, None)
        search = [str(self.libraries), *filter(None, [os.environ.get("LD_LIBRARY_PATH")])]
        self.answer(CNNBENCH_SYSTEM_ROOT=self.root, LD_LIBRARY_PATH=":".join(search))
        self.answer(cuDriverGetVersion=12040, cuDeviceGetCount=1, nvmlDeviceGetCount_v2=1)
        self.answer(**cuda_gpu(0, "0000:3b:00.0", 1), **nvml_gpu(0, "0000:3b:00.0", 1))
        self.add_card("0000:3b:00.0")
        self.write("sys/module/nvidia/version", RELEASE)
        self.write("dev/nvidiactl", "")
        self.write("proc/meminfo", "MemTotal: 400000 kB\nMemAvailable: 100000 kB")

    def write(self, name, text):
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        (self.root / name).write_text(f"{text}\n")

    def add_card(self, address, device="0x1b38", driver="nvidia", resource=WINDOWS):
        folder = f"sys/bus/pci/devices/{address}"
        files = {"vendor": "0x10de", "class": "0x030200", "device": device, "resource": resource}
        files |= {"current_link_speed": "2.5 GT/s PCIe", "current_link_width": 8}
        files |= {"max_link_speed": "16.0 GT/s PCIe", "max_link_width": 16}
        for name, text in files.items():
            self.write(f"{folder}/{name}", text)
        if driver:
            (self.root / folder / "driver").symlink_to(f"../../../bus/pci/drivers/{driver}")

    def remove_libraries(self):
        """Empty files stop the loader before it finds a real driver."""
        for name in ("libcuda.so.1", "libnvidia-ml.so.1"):
            (self.libraries / name).unlink()
            (self.libraries / name).touch()

    def start(self, *arguments):
        return subprocess.Popen(
            [self.program, *arguments],
            cwd=self.folder,
            env=self.environment,
            stdout=subprocess.PIPE,
            text=True,
        )
