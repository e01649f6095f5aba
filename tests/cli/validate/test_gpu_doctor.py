import json
import shutil
from pathlib import Path

from gpu_machine import GIB, RELEASE, GpuMachineTest, cuda_gpu, nvml_gpu
from program import PROGRAM, TINY, TOP

RUN = [f"--model={TINY}", "--batch_size=2", "--num_batches=2", "--num_warmup_batches=0"]
# After a break before these, the libraries are still examined.
LIBRARIES_ON = ("module", "cudnn", "context")


class Devices(GpuMachineTest):
    def test_a_card_is_described_from_cuda_and_nvml(self):
        listing = self.json("devices")
        cpu, gpu = listing["devices"]
        self.assertEqual((listing["default_device"], cpu["device"]), ("gpu:0", "cpu"))
        wanted = {"device": "gpu:0", "name": "Tesla P40", "usable": True, "driver": RELEASE}
        wanted |= {"compute_capability": "6.1", "multiprocessors": 30, "sm_clock_mhz": 1531}
        wanted |= {"free_bytes": 23 * GIB, "pcie_generation": 1, "best_pcie_generation": 3}
        wanted |= {"ecc": "on", "mig": False, "in_use": False, "pci_address": "0000:3b:00.0"}
        self.assertEqual({key: gpu[key] for key in wanted}, wanted)
        self.assertIn("fp32 11.8 TFLOP/s, memory 347 GB/s", self.cnnbench("devices").stdout)

    def test_cuda_is_joined_to_nvml_by_uuid_or_address_and_never_by_number(self):
        self.add_card("0000:af:00.0")
        self.answer(**nvml_gpu(1, "0000:af:00.0", 2), nvmlDeviceGetCount_v2=2)
        self.answer(CUDA_VISIBLE_DEVICES=1, nvmlDeviceGetComputeRunningProcesses_v3_0="1 31794")
        for address, uuid in (("", 2), ("0000:af:00.0", 99)):
            self.answer(**cuda_gpu(0, address, uuid))
            _, seen, hidden = self.json("devices")["devices"]
            self.assertEqual((seen["nvidia_smi_index"], seen["in_use"]), (1, False))
            self.assertEqual((hidden["device"], hidden["process_ids"]), (None, [31794]))
            self.assertIn("CUDA_VISIBLE_DEVICES='1'", hidden["problem"])
        self.assertEqual(self.json(*RUN)["telemetry"][0]["temperature_c"], 61)

    def test_cards_that_no_driver_has_are_listed_with_the_reason(self):
        self.add_card("0000:01:00.0", device="0x104a", driver="nouveau")
        self.add_card("0000:02:00.0", driver=None, resource="0x0 0x0 0x0\n" * 6)
        names = "10dd  Other\n\t104a  Wrong\n10de  NVIDIA\n# note\n\t104a  GF119 [GeForce GT 610]"
        self.write("usr/share/misc/pci.ids", names)
        _, working, old, cramped = self.json("devices")["devices"]
        self.assertTrue(working["usable"])
        self.assertEqual((old["name"], old["driver"]), ("GF119 [GeForce GT 610]", "nouveau"))
        self.assertEqual((old["pcie_generation"], old["best_pcie_generation"]), (1, 4))
        self.assertIn("too old", old["problem"])
        self.assertIn("MMIO", cramped["problem"])

    def test_it_says_when_a_run_would_fail_or_take_the_cpu(self):
        self.module.unlink()
        self.assertIsNone(self.json("devices")["default_device"])
        self.remove_libraries()
        shutil.rmtree(self.root)
        self.assertEqual(self.json("devices")["default_device"], "cpu")


class Doctor(GpuMachineTest):
    def assert_broken(self, link, *phrases):
        """Only that link fails, and a run and validate give the same cause."""
        checks = self.checks("doctor", status=3)
        self.assert_check(checks[link], "fail", *phrases)
        statuses = "".join(check["status"][0] for check in checks.values())
        self.assertRegex(statuses, "^p*fs+$" if link in LIBRARIES_ON else "^p*fs*pppps+$")
        self.assert_refused([*RUN, "--device=gpu"], checks[link]["detail"], status=3)
        self.assertEqual(self.checks("validate", f"--model={TINY}", status=3)[link], checks[link])

    def test_a_working_chain_names_its_files_and_where_the_work_ran(self):
        checks = self.checks("doctor")
        self.assertEqual({check["status"] for check in checks.values()}, {"pass"})
        self.assert_check(checks["kernel_driver"], "pass", RELEASE)
        self.assert_check(checks["driver_library"], "pass", f"lib/libcuda.so.{RELEASE}", "12.4")
        self.assert_check(checks["module"], "pass", "libcnnbench_cuda12.so")
        self.assert_check(checks["matrix_product"], "pass", "on gpu:0", "[[22,28],[49,64]]")
        self.assert_check(checks["exp"], "pass", "on gpu:0", "230,400")

    def test_the_cpu_does_the_same_work(self):
        checks = self.checks("doctor", "--device=cpu")
        self.assertEqual(list(checks), ["matrix_product", "exp", "convolution"])
        self.assert_check(checks["convolution"], "pass", "on the CPU")

    def test_no_gpu_is_a_failure(self):
        self.remove_libraries()
        shutil.rmtree(self.root)
        self.assert_broken("card", "no NVIDIA card")

    def test_a_new_vm_lacks_the_driver(self):
        self.remove_libraries()
        shutil.rmtree(self.root / "sys/module")
        shutil.rmtree(self.root / "dev")
        self.assert_broken("kernel_driver", "not loaded", "525 to 580")

    def test_without_a_driver_the_libraries_are_examined_where_there_is_a_module(self):
        self.remove_libraries()
        self.answer(STANDIN_CUDNN_PROBLEM="a part is missing")
        result = self.json("doctor", status=3)
        failed = [check["name"] for check in result["checks"] if check["status"] == "fail"]
        self.assertEqual(failed, ["driver_library", "cudnn"])
        self.assertIn("FAIL: driver_library", result["summary"])
        self.module.unlink()
        self.assert_check(self.checks("doctor", status=3)["module"], "skip", "driver_library")

    def test_a_container_without_access_is_not_told_to_install_a_driver(self):
        self.remove_libraries()
        shutil.rmtree(self.root / "dev")
        self.write(".dockerenv", "")
        self.assert_broken("kernel_driver", "the host has a driver", "--gpus all")

    def test_the_toolkits_real_stub_is_named(self):
        toolkits = [Path("/usr/local/cuda"), *TOP.glob(".tools/cuda*")]
        stubs = [stub for root in toolkits for stub in root.glob("targets/*/lib/stubs/libcuda.so")]
        if not stubs:
            self.skipTest("there is no CUDA toolkit")
        self.remove_libraries()
        (self.libraries / "libcuda.so.1").unlink()
        (self.libraries / "libcuda.so.1").symlink_to(stubs[0])
        self.assert_broken("driver_library", str(stubs[0].resolve()), "stub")
        shutil.rmtree(self.root)
        self.assert_broken("card", "stub")

    def test_an_update_without_a_reboot_names_both_releases(self):
        shutil.rmtree(self.root / "sys/module")
        banner = "NVRM version: NVIDIA UNIX x86_64 Kernel Module  535.104.05  Sat Aug 19 2023"
        self.write("proc/driver/nvidia/version", banner)
        self.answer(cuInit=803, nvmlInit_v2=18)
        self.assert_broken("driver_library", "535.104.05", RELEASE, "reboot")

    def test_a_hidden_card(self):
        self.answer(cuInit=100, CUDA_VISIBLE_DEVICES="")
        self.assert_broken("gpu", "CUDA_VISIBLE_DEVICES=''")

    def test_a_missing_module(self):
        self.module.unlink()
        self.assert_broken(
            "module", "libcnnbench_cuda12.so is not beside", "CNNBENCH_FETCH_CUDA=12"
        )

    def test_a_library_that_the_module_needs_is_named(self):
        needs_another = self.module.read_bytes().replace(b"libdnnl.so", b"libgone.so")
        self.module.unlink()
        self.module.write_bytes(needs_another)
        self.assert_broken("module", "libgone.so")

    def test_a_cudnn_that_does_not_suit(self):
        self.answer(STANDIN_CUDNN_PROBLEM="too new")
        self.assert_broken("cudnn", "too new")

    def test_one_refusal_has_two_causes(self):
        self.answer(STANDIN_REFUSAL="error 46", nvmlDeviceGetGridLicensableFeatures_v4_0="1 0")
        self.assert_broken("context", "no licence", "error 46")
        self.answer(nvmlDeviceGetComputeMode_0=3, nvmlDeviceGetComputeRunningProcesses_v3_0="1 77")
        self.assert_broken("context", "exclusive mode", "PID 77")

    def test_wsl_has_no_card_on_the_bus(self):
        shutil.rmtree(self.root)
        self.write("dev/dxg", "")
        self.answer(nvmlSystemGetDriverVersion="560.94")
        self.assert_check(self.checks("doctor")["kernel_driver"], "pass", "WSL2", "560.94")

    def use_real_module(self, edit=lambda content: content):
        modules = sorted(PROGRAM.parent.glob("libcnnbench_cuda1?.so"))
        if not modules:
            self.skipTest("this build has no CUDA module")
        self.module.unlink()
        (self.folder / modules[0].name).write_bytes(edit(modules[0].read_bytes()))
        self.answer(cuDriverGetVersion=13000, cuDeviceGetAttribute_0_75=9)

    def test_the_real_module_names_the_libraries_that_it_loads(self):
        self.use_real_module()
        checks = self.checks("doctor", status=3)
        self.assertRegex(checks["cublas"]["detail"], r"^1\d\.\d+\.\d+, /.*libcublasLt\.so")
        self.assertRegex(checks["cudnn"]["detail"], r"^9\.\d+\.\d+, /.*libcudnn\.so")
        self.assert_check(checks["context"], "fail", "CUDA failed")

    def test_the_real_module_names_a_missing_part_of_cudnn(self):
        self.use_real_module(edit=lambda code: code.replace(b"cudnn_{}", b"absen_{}"))
        self.assert_broken("cudnn", "libcudnn.so.9", "needs libabsen_graph.so.9")


class Telemetry(GpuMachineTest):
    def doubts(self, **answers):
        self.answer(**answers)
        output = self.cnnbench(*RUN, "--json=run.json").stdout
        self.record = json.loads((self.folder / "run.json").read_text())
        notes = [note for note in self.record["notes"] if "was taken on" in note]
        self.assertTrue(all(note in output for note in notes))
        return " ".join(notes)

    def test_the_ordinary_power_cap_is_recorded_and_is_no_warning(self):
        self.assertEqual(self.doubts(nvmlDeviceGetCurrentClocksThrottleReasons_0=4), "")
        reading = self.record["telemetry"][0]
        self.assertGreaterEqual(reading.pop("seconds"), 0)
        wanted = {"sm_clock_mhz": 1500, "memory_clock_mhz": 3615, "temperature_c": 60}
        self.assertEqual(
            reading, wanted | {"power_watts": 201.5, "throttle_reasons": ["power cap"]}
        )

    def test_a_throttled_card_is_warned_of(self):
        doubts = self.doubts(nvmlDeviceGetCurrentClocksThrottleReasons_0="0|32")
        self.assertIn("throttled GPU: heat", doubts)

    def test_a_shared_card_is_warned_of(self):
        doubts = self.doubts(nvmlDeviceGetComputeRunningProcesses_v3_0="1 31794")
        self.assertRegex(doubts, "shared GPU.*PID 31794")

    def test_a_run_does_without_nvml(self):
        self.assertEqual(self.doubts(nvmlInit_v2=9), "")
        self.assertNotIn("telemetry", self.record)
