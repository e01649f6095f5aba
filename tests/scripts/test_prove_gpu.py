import tarfile

from mocks import TOP, ScriptTest

# A card on which one check fails.
PROGRAM = """
[[ $* == *check*vgg16*bf16* ]] && echo "FAIL: layer conv3" && exit 1
[[ $* == *gpu:1* ]] && exit 3
for flag; do
  [[ $flag == --json=* ]] &&
    echo '{"memory_bytes": 85000000000, "compute_capability": "9.0"}' >"${flag#*=}"
done
exit 0
"""


class ProveGpu(ScriptTest):
    def prove(self, *parts, status):
        bin_folder = str(self.folder / "bin")
        script = TOP / "scripts" / "prove_gpu"
        self.execute(script, *parts, status=status, CNNBENCH_BIN=bin_folder, PYTHON="false")
        with tarfile.open(self.folder / "gpu-proof.tar.gz") as archive:
            return archive.extractfile("gpu-proof/summary.txt").read().decode()

    def test_it_goes_on_past_a_failure_and_keeps_the_parts_of_earlier_runs(self):
        self.mock("bin/cnnbench", PROGRAM)
        self.mock("bin/gpu_tests", "exit 0")
        self.mock("bin/by_name/gpu_tests", "echo no such kernel; exit 1")
        summary = self.prove(status=1)
        self.assertRegex(summary, r"(?s)FAIL +by_name/shard_0 +no such kernel.*pass +cases/shard_0")
        self.assertRegex(summary, r"FAIL +check/vgg16_bf16 +FAIL: layer conv3")
        self.assertEqual(summary.count("pass  check/"), 11)
        self.assertRegex(summary, r"pass +speed/resnet50_v1.5_256")
        self.assertRegex(summary, r"skip +peer")
        self.assertRegex(summary, r"skip +several +there is no second GPU")
        self.assertIn("check/vgg16_bf16", self.prove("speed", status=1))

    def test_after_a_hang_the_rest_runs_without_the_kernels_that_wait(self):
        hang = "[[ $* == *resnet* && ${CNNBENCH_WITHOUT:-} != *one_launch* ]] && exit 3"
        self.mock("bin/cnnbench", hang + PROGRAM)
        summary = self.prove("speed", status=1)
        self.assertRegex(summary, r"FAIL +card/fast_ways")
        self.assertRegex(summary, r"skip +card/fast_ways +the rest runs with .*one_launch")
        self.assertEqual(summary.count("pass  speed/"), 5)

    def test_gains_leaves_out_one_way_at_a_time(self):
        self.mock("bin/cnnbench", 'echo "without ${CNNBENCH_WITHOUT:-nothing}"' + PROGRAM)
        self.mock("bin/cnnbench-micro", "exit 0")
        self.assertEqual(self.prove("gains", status=0).count("pass  gains/"), 24)
        logs = self.folder / "gpu-proof" / "gains"
        self.assertEqual((logs / "no_overlap_8.log").read_text(), "without overlap\n")
        self.assertEqual((logs / "all_256.log").read_text(), "without nothing\n")

    def test_without_a_card_nothing_passes(self):
        self.mock("bin/cnnbench", "echo 'cnnbench: no GPU'; exit 3")
        self.assertRegex(self.prove(status=3), r"^FAIL +card/start +cnnbench: no GPU\n$")
