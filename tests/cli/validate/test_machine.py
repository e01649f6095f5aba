import os
import re

from program import TINY, ProgramTest

JOB = [f"--model={TINY}", "--batch_size=2"]
SHORT = [*JOB, "--num_batches=1", "--num_warmup_batches=0"]
CARD = "sys/bus/pci/devices/0000:01:00.0"
MIB = 1 << 20


class MadeUpMachine(ProgramTest):
    def machine(self, files):
        """From now on the program sees only these of the kernel's files, and no working GPU."""
        root = self.folder / f"root{len(os.listdir(self.folder))}"
        for name, text in files.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(f"{text}\n")
        self.environment |= {"CNNBENCH_SYSTEM_ROOT": str(root), "CUDA_VISIBLE_DEVICES": ""}


class Device(MadeUpMachine):
    def test_auto_takes_the_cpu_and_says_so_twice_where_nvidia_made_no_card(self):
        self.machine({f"{CARD}/vendor": "0x10de", f"{CARD}/class": "0x040300"})
        header, end = self.cnnbench(*SHORT).stdout.split("Done warm up")
        self.assertIn("No NVIDIA GPU was found", header)
        self.assertIn("No NVIDIA GPU was found", end)

    def test_gpu_never_falls_back(self):
        self.machine({})
        for device in ("gpu", "gpu:1"):
            self.assert_refused([*SHORT, f"--device={device}"], "no NVIDIA card", status=3)

    def test_auto_fails_with_any_sign_of_a_card_that_does_not_work(self):
        for files, sign in (
            ({f"{CARD}/vendor": "0x10de", f"{CARD}/class": "0x030200"}, "0000:01:00.0"),
            ({"dev/nvidiactl": ""}, "/dev"),
            ({"usr/lib/wsl/lib/libcuda.so.1": ""}, "WSL2"),
            ({"proc/driver/nvidia/version": ""}, "kernel module"),
        ):
            self.machine(files)
            self.assert_refused(SHORT, sign, "--device=cpu", status=3)
            self.assertNotIn("No NVIDIA GPU", self.cnnbench(*SHORT, "--device=cpu").stdout)


class Cores(MadeUpMachine):
    def threads(self, files):
        self.machine(files)
        return self.json(*SHORT, "--device=cpu")["config"]["num_intra_threads"]

    def test_a_quota_is_rounded_down_to_one_core_or_more(self):
        cores = len(os.sched_getaffinity(0))
        for limit, wanted in (("max", cores), (50000, 1), (190000, 1), (200000, min(cores, 2))):
            files = {"proc/self/cgroup": "0::/", "sys/fs/cgroup/cpu.max": f"{limit} 100000"}
            self.assertEqual(self.threads(files), wanted, limit)

    def test_an_ancestors_quota_counts(self):
        files = {
            "proc/self/cgroup": "0::/pod/run:time:job",
            "sys/fs/cgroup/pod/cpu.max": "100000 100000",
            "sys/fs/cgroup/pod/run:time:job/cpu.max": "max 100000",
        }
        self.assertEqual(self.threads(files), 1)

    def test_a_groups_name_may_hold_colons(self):
        files = {"proc/self/cgroup": "0::/a:b", "sys/fs/cgroup/a:b/cpu.max": "100000 100000"}
        self.assertEqual(self.threads(files), 1)

    def test_version_1_quotas_count(self):
        for quota, wanted in ((100000, 1), (-1, len(os.sched_getaffinity(0)))):
            files = {
                "proc/self/cgroup": "5:memory:/other\n4:cpu,cpuacct:/docker/1f",
                "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us": quota,
                "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us": 100000,
            }
            self.assertEqual(self.threads(files), wanted)

    def test_threads_of_one_core_count_once(self):
        siblings = "sys/devices/system/cpu/cpu{}/topology/thread_siblings_list"
        self.assertEqual(self.threads({siblings.format(n): 0 for n in os.sched_getaffinity(0)}), 1)

    def test_affinity_counts(self):
        allowed = os.sched_getaffinity(0)
        self.addCleanup(os.sched_setaffinity, 0, allowed)
        os.sched_setaffinity(0, {min(allowed)})
        self.assertEqual(self.threads({}), 1)

    def test_binding_threads_to_cores_does_not_hide_the_other_cores(self):
        self.environment["OMP_PROC_BIND"] = "true"
        self.assertEqual(self.threads({}), len(os.sched_getaffinity(0)))

    def test_the_record_says_how_many_threads_openmp_really_allows(self):
        self.environment["OMP_THREAD_LIMIT"] = "1"
        self.assertEqual(self.threads({}), 1)


class Memory(MadeUpMachine):
    def setUp(self):
        super().setUp()
        self.machine(
            {
                "proc/meminfo": "MemTotal: 8000000 kB\nMemAvailable: 4000000 kB",
                "proc/self/cgroup": "0::/",
                "sys/fs/cgroup/memory.max": 30 * MIB,
                "sys/fs/cgroup/memory.stat": f"anon {10 * MIB}\nfile {15 * MIB}",
            }
        )

    def test_a_batch_that_does_not_fit_names_the_largest_that_does(self):
        flags = [*SHORT, "--device=cpu"]
        for batch in (5000, 1 << 20):
            result = self.cnnbench(*flags, f"--batch_size={batch}", status=4)
            self.assertEqual(result.stdout, "")
            self.assertIn("20.0 MiB to spare", result.stderr)
        largest = int(re.search(r"--batch_size=(\d+)", result.stderr)[1])
        self.cnnbench(*flags, f"--batch_size={largest}")
        self.cnnbench(*flags, f"--batch_size={largest + 1}", status=4)
        self.assertEqual(self.json("plan", *JOB, "--device=cpu")["largest_batch_size"], largest)

    def test_a_model_too_large_for_one_image_says_so(self):
        self.assert_refused(["--model=vgg11", "--device=cpu"], "Not even one image", status=4)

    def test_check_counts_the_memory_that_comparing_takes(self):
        # The largest batch whose step fits depends on the width of the processor's vectors.
        check = ["check", *JOB, "--device=cpu"]
        refusal = self.cnnbench(*check, "--batch_size=100", status=4).stderr
        largest = re.search(r"largest that fits is --batch_size=(\d+)", refusal)[1]
        flags = [*check, f"--batch_size={largest}"]
        self.assert_refused(flags, f"checking a batch of {largest}", status=4)
